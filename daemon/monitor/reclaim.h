/*
 * Gives memory back to the system after jobs. malloc() keeps what was freed, and a stack keeps the
 * pages that it once reached. So the control thread checks the daemon's size about once a second
 * while the pool is at work, and once more after that. An idle daemon is not woken for it.
 */
#pragma once

#include "common/base/timers.h"
#include "daemon/workers/worker_state.h"

/* What the daemon holds that a module may have leaked. */
struct footprint {
    uint64_t private_bytes, descriptors;
};

struct reclaim {
    struct workers *workers;
    struct timers *timers;
    struct timer timer;
    uint64_t may_trim_ns; /* The earliest time for the next trim while the pool is busy. */
    struct footprint at_start;
    /* Set by each check of the size. The caller of reclaim_finds_leaks() clears it. */
    bool has_checked;
};

/* Configures malloc so that its heaps can shrink. Call it before any thread is started. */
void reclaim_tune_malloc(void);

/* Measures the footprint that later ones are compared with. Call it once the pool has started. */
void reclaim_init(struct reclaim *reclaim, struct workers *workers, struct timers *timers);

/*
 * Schedules a check of the size, unless one is pending. Call it while the pool's has_worked is set.
 */
void reclaim_schedule(struct reclaim *reclaim);

/* Schedules a check if the daemon has grown. Call it after modules are loaded or unloaded. */
void reclaim_if_grown(struct reclaim *reclaim);

/*
 * Whether the daemon holds far more memory or descriptors than when it started. The answer means a
 * leak only while the daemon has no clients.
 */
bool reclaim_finds_leaks(const struct reclaim *reclaim);
