/*
 * Giving memory back after jobs. malloc() keeps what was freed, and a stack keeps the pages that it
 * once reached. So about once a second while the pool is at work, and once more after that, the
 * control thread looks at the daemon's size. An idle daemon is not woken for it.
 */
#pragma once

#include "daemon/loop/timers.h"
#include "daemon/workers/worker_state.h"

/* What the daemon holds that a module may have leaked. */
struct footprint {
    uint64_t private_bytes, descriptors;
};

struct reclaim {
    struct workers *workers;
    struct timers *timers;
    struct timer timer;
    uint64_t may_trim_ns; /* While the pool is busy. */
    struct footprint at_start;
    bool has_looked; /* Set by each look, for whoever then calls reclaim_finds_leaks(). */
};

/* Before any thread is started. */
void reclaim_tune_malloc(void);

/* Once the pool has started. */
void reclaim_init(struct reclaim *reclaim, struct workers *workers, struct timers *timers);

/* Sees to it that there will be a look. Call it while the pool's has_worked is set. */
void reclaim_schedule(struct reclaim *reclaim);

/* The same after modules were loaded or unloaded, but only if the daemon has grown. */
void reclaim_if_grown(struct reclaim *reclaim);

/* For a daemon that has no client: whether it is still much larger than when it started. */
bool reclaim_finds_leaks(const struct reclaim *reclaim);
