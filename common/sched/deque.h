/*
 * A work-stealing deque of pointers in a circular array that grows, after Chase and Lev. Its owner
 * pushes and pops at the bottom; any other thread may steal from the top.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/base/util.h"

struct deque {
    /* The index of the oldest item. Whoever takes that item advances it, by compare-and-swap. */
    alignas(CACHE_LINE) _Atomic int64_t top;
    /*
     * The index after the newest item, and the array. Only the owner writes these two. They share a
     * cache line with `top`, since a thief needs all three.
     */
    _Atomic int64_t bottom;
    _Atomic(struct deque_array *) array;
};

int deque_init(struct deque *deque);
void deque_deinit(struct deque *deque);

/*
 * These two are for the owner. A push fails only with -ENOMEM. A pop returns the newest item, or
 * NULL.
 */
int deque_push(struct deque *deque, void *item);
void *deque_pop(struct deque *deque);

/*
 * Takes the oldest item. Returns NULL if there was none, or another thread took it first. Given a
 * `word`, it takes the item only if *word was seen to be `value` after the item was pushed.
 */
void *deque_steal(struct deque *deque, const _Atomic uint32_t *word, uint32_t value);

/* Returns how many items there are. The loads are relaxed, so the answer is only a hint. */
static inline int64_t deque_depth(const struct deque *deque)
{
    return atomic_load_explicit(&deque->bottom, memory_order_relaxed) -
           atomic_load_explicit(&deque->top, memory_order_relaxed);
}

/* Returns how many items were ever stolen, or popped as the last one. It is only a hint too. */
static inline int64_t deque_count_taken(const struct deque *deque)
{
    return atomic_load_explicit(&deque->top, memory_order_relaxed);
}

/* Whether the deque is empty. The loads are sequentially consistent, for README.md's S2 and H2. */
static inline bool deque_is_empty(const struct deque *deque)
{
    const int64_t top = atomic_load(&deque->top);
    return atomic_load(&deque->bottom) <= top;
}
