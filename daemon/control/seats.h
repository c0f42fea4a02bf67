/* How many seats the pool gets, and on which CPUs. */
#pragma once

#include "daemon/control/settings.h"
#include "daemon/jobs/pool.h"

/*
 * Starts `pool` with a seat per allowed CPU, unless told how many, and pins them if there are
 * CPUs enough and the system lets it. Call pool_deinit() even on failure.
 */
int seats_start(struct pool *pool, const struct settings *settings, struct error *error);

/* Lets this thread run on every CPU of its cpuset, whatever it inherited. */
void seats_allow_all_cpus(void);
