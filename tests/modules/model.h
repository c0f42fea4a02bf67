/* What the tests agree on with the module that exercises the programming model. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The one range of most of its callbacks. */
struct probe {
    /* What to do. */
    int64_t count;
    int64_t inner;
    _Atomic uint64_t ns;
    int32_t value;
    _Atomic uint32_t gate; /* Callbacks that wait do so until this is set. */

    /* What happened. */
    _Atomic int64_t total;
    _Atomic uint32_t entered, running, most_running;
    _Atomic uint32_t faults; /* Broken promises. */
    _Atomic uint64_t slots_in_use;
    _Atomic uint32_t highest_slot, scratches_made, scratches_destroyed;
};

/* x -> x * multiplier + increment, modulo 2^64. Composing is associative, not commutative. */
struct affine {
    uint64_t multiplier, increment;
};

static inline void affine_then(struct affine *first, struct affine second)
{
    first->multiplier *= second.multiplier;
    first->increment = first->increment * second.multiplier + second.increment;
}

static inline struct affine affine_of(uint64_t number)
{
    return (struct affine){ 2 * number + 3, number };
}

/* Terms of very different sizes, so that the order of adding them shows. */
static inline double awkward_term(int64_t i)
{
    return (double)(i % 7 - 3) * (double)(UINT64_C(1) << i % 41) / (double)(i % 1009 + 1);
}
