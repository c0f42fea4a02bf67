/*
 * What a callback's next loop will cost, going by its recent ones. It only decides how a loop
 * starts, so threads may overwrite one another's updates, and all accesses are relaxed.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/util.h"

/*
 * Nanoseconds per index, or 0 before the first loop. Each bound follows a measurement at once in
 * its own direction, and by a factor of two in the other, so one odd loop misleads only one bound.
 */
struct forecast {
    _Atomic float low;
    _Atomic float high;
};

/* Returns 0 if the bound is unknown. */
static inline uint64_t forecast_ns(const _Atomic float *bound, uint64_t indices)
{
    const float ns = atomic_load_explicit(bound, memory_order_relaxed) * (float)indices;
    return ns > 0 ? (uint64_t)(int64_t)MIN(ns, (float)NO_DEADLINE / 2) + 1 : 0;
}

static inline void forecast_learn(struct forecast *forecast, uint64_t indices, uint64_t ns)
{
    if (!indices || !ns)
        return;
    const float cost = (float)ns / (float)indices;
    const float low = atomic_load_explicit(&forecast->low, memory_order_relaxed);
    const float high = atomic_load_explicit(&forecast->high, memory_order_relaxed);
    atomic_store_explicit(&forecast->low, low > 0 ? MIN(cost, 2 * low) : cost,
                          memory_order_relaxed);
    atomic_store_explicit(&forecast->high, MAX(cost, high / 2), memory_order_relaxed);
}
