/*
 * What a callback's next job will cost, and how little is too little to share with the pool. A
 * caller decides by these whether to run a job alone, whether its callback is a module's or a local
 * one.
 */
#pragma once

#include "libclient/connection/ring.h"

/*
 * A job that costs less than these limits is not worth sharing. The COLD limit applies after an
 * idle time, when a worker has to be woken, which pays only if the job is longer or more jobs
 * follow. The CROWDED limit applies in a crowded pool, where handing a job over means that the
 * caller sleeps. The OUTRANKED limit replaces that one if work of a higher priority needs the CPUs.
 */
#define CHEAP_NS           (5 * MICROSECOND)
#define COLD_CHEAP_NS      (60 * MICROSECOND)
#define CROWDED_CHEAP_NS   (2 * MILLISECOND)
#define OUTRANKED_CHEAP_NS (100 * MICROSECOND)

/* A loop that is forecast to be cheap runs one of this many parts, and then checks the time. */
#define TRIAL_PARTS 16

/*
 * No index is taken to cost less than this. A loop that is forecast to be short starts with a large
 * part of its range, so a callback that once returned at once could otherwise get hours of work in
 * one chunk.
 */
#define LEAST_INDEX_NS (1.0F / 32)

/* Nothing is cheap for a client that is paused. */
static inline uint64_t forecast_crowded_cheap_ns(const struct ring *ring, enum rank rank,
                                                 uint64_t now)
{
    return ring_is_paused(ring)                 ? 0
           : ring_is_outranked(ring, rank, now) ? OUTRANKED_CHEAP_NS
                                                : CROWDED_CHEAP_NS;
}

/*
 * A forecast goes by the callback's recent jobs. It only decides how a job starts,
 * so threads may overwrite one another's updates, and all accesses are relaxed.
 *
 * The bounds are nanoseconds per index, or 0 before the first loop. A measurement outside a bound
 * moves that bound all the way, but a bound moves inwards by at most a factor of two for each loop.
 * So one unusual loop misleads only one bound.
 */
struct forecast {
    _Atomic float low;
    _Atomic float high;
};

/* Returns the cost of that many indices by one bound, or 0 if the bound is unknown. */
static inline uint64_t forecast_ns(const _Atomic float *bound, uint64_t indices)
{
    const float ns = atomic_load_explicit(bound, memory_order_relaxed) * (float)indices;
    return ns > 0 ? (uint64_t)(int64_t)MIN(ns, (float)NO_DEADLINE / 2) + 1 : 0;
}

/* Does the same by the high bound if `at_most`, and otherwise by the low. Accepts NULL. */
static inline uint64_t forecast_job_ns(const struct forecast *forecast, uint64_t indices,
                                       bool at_most)
{
    return forecast ? forecast_ns(at_most ? &forecast->high : &forecast->low, indices) : 0;
}

static inline void forecast_learn(struct forecast *forecast, uint64_t indices, uint64_t ns)
{
    if (!indices || !ns)
        return;
    const float cost = MAX((float)ns / (float)indices, LEAST_INDEX_NS);
    const float low = atomic_load_explicit(&forecast->low, memory_order_relaxed);
    const float high = atomic_load_explicit(&forecast->high, memory_order_relaxed);
    atomic_store_explicit(&forecast->low, low > 0 ? MIN(cost, 2 * low) : cost,
                          memory_order_relaxed);
    atomic_store_explicit(&forecast->high, MAX(cost, high / 2), memory_order_relaxed);
}
