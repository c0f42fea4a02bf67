/*
 * A work-stealing deque of pointers in a circular array that grows, after Chase and Lev. Its owner
 * pushes and pops at the bottom; any other thread may steal from the top.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/base/util.h"

struct deque {
    /* Advanced by whoever takes the oldest item. */
    alignas(CACHE_LINE) _Atomic int64_t top;
    /* Written by the owner alone. They share the line with `top`: a thief needs all three. */
    _Atomic int64_t bottom;
    _Atomic(struct deque_array *) array;
};

int deque_init(struct deque *deque);
void deque_deinit(struct deque *deque);

/* For the owner. A push fails only with -ENOMEM; a pop gives the newest item, or NULL. */
int deque_push(struct deque *deque, void *item);
void *deque_pop(struct deque *deque);

/*
 * The oldest item; NULL if there was none, or another thread took it first. Given a `word`, also
 * NULL unless that was seen to be `value` after the item was pushed.
 */
void *deque_steal(struct deque *deque, const _Atomic uint32_t *word, uint32_t value);

/* A hint. */
static inline int64_t deque_depth(const struct deque *deque)
{
    return atomic_load_explicit(&deque->bottom, memory_order_relaxed) -
           atomic_load_explicit(&deque->top, memory_order_relaxed);
}

/* Sequentially consistent, for steps S2 and H2. */
static inline bool deque_is_empty(const struct deque *deque)
{
    const int64_t top = atomic_load(&deque->top);
    return atomic_load(&deque->bottom) <= top;
}
