/* How many seats the pool gets, and on which CPUs. */
#pragma once

#include "daemon/jobs/pool.h"

/*
 * Starts `pool` with `count` seats, or given 0 with one per allowed CPU, and pins them if there are
 * CPUs enough and the system lets it. Call pool_deinit() even on failure.
 */
int seats_start(struct pool *pool, uint32_t count, uint32_t spin_ns, struct error *error);

/* Lets this thread run on every CPU of its cpuset, whatever it inherited. */
void seats_allow_all_cpus(void);
