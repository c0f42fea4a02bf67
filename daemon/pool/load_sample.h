/*
 * The load sample, which counts the busy flows. Once the busy flows of some rank or above are as
 * many as the seats, the pool is crowded for that rank. The pool status then says so, workers spin
 * only briefly, and short loops are not split for a helper that could only displace another job.
 */
#pragma once

#include "daemon/pool/pool.h"

/* Takes a load sample if one is due, and is cheap otherwise. It may replace the view in *held. */
void load_sample_if_due(struct pool *pool, struct watch_view **held, uint64_t now);
