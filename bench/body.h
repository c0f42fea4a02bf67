/* The loop bodies, in one shared object so that every pool runs the same machine code. */
#pragma once

#include <stdint.h>

/* A step is x -> x * BODY_MULTIPLIER + BODY_INCREMENT. */
#define BODY_MULTIPLIER UINT64_C(6364136223846793005)
#define BODY_INCREMENT  UINT64_C(1442695040888963407)

/* A process has this many callbacks, as a program has several loops in its source. */
#define BODY_CALLBACKS 3

/* An array has this many words before its items. The first counts the calling thread's work. */
#define BODY_HEADER_WORDS 16

enum body_kind {
    /* These advance each item by body_steps(). */
    BODY_COMPUTE,
    BODY_TRIANGULAR,
    BODY_REDUCTION, /* Adds up what the items would become, and stores nothing. */
    BODY_JUMP,      /* A fifth of the items are slow, and the rest cost next to nothing. */

    BODY_TRIAD,   /* STREAM's, over three arrays of doubles. */
    BODY_STENCIL, /* Three points, from one of two arrays to the other. Each has an edge cell. */
    BODY_FILL,    /* Only stores, */
    BODY_REFILL,  /* and the same where the program has stored before. */
    BODY_EMPTY,
};

struct body_args {
    uint32_t kind, callback;
    int64_t count;
    uint64_t steps;     /* For an item that is usual, or slow in BODY_JUMP. */
    int64_t first_slow; /* Only for BODY_JUMP. */
    uint64_t loops;     /* How many loops came before this one. */
    const void *caller; /* The thread pointer of the thread that started the loop. */
};

/* Returns the item's work, which is 1 if the body takes no steps. */
static inline uint64_t body_steps(const struct body_args *args, int64_t index)
{
    if (args->kind == BODY_TRIANGULAR)
        return 1 + (uint64_t)((double)index * (2.0 * (double)args->steps / (double)args->count));
    if (args->kind == BODY_JUMP)
        return index >= args->first_slow && index < args->first_slow + args->count / 5 ? args->steps
                                                                                       : 1;
    return args->steps;
}

/* Returns the size of the loop's array, with its header. */
static inline int64_t body_words(const struct body_args *args)
{
    return BODY_HEADER_WORDS + (args->kind == BODY_TRIAD     ? 3 * args->count
                                : args->kind == BODY_STENCIL ? 2 * (args->count + 2)
                                                             : args->count);
}

#ifdef __cplusplus
extern "C" {
#endif

/* Returns a reduction's sum. */
__attribute__((visibility("default"))) uint64_t body(const struct body_args *args, uint64_t *array,
                                                     int64_t begin, int64_t end);

#ifdef __cplusplus
}
#endif
