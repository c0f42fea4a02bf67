/*
 * Counting the busy flows. Once they are as many as the seats, no CPU is spare for their ranks: the
 * board says so, workers stop spinning, and loops are not split for a helper that could only
 * displace another job.
 */
#pragma once

#include "daemon/pool/pool.h"

/* May replace the worker's view. Cheap unless a census is due. */
void load_sample_if_due(struct pool *pool, struct watch_view **held, uint64_t now);
