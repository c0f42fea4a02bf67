/* The loop bodies, in one shared object so that every pool runs the same machine code. */
#pragma once

#include <stdint.h>

/* A step is x -> x * BODY_MULTIPLIER + BODY_INCREMENT. */
#define BODY_STEPS      8
#define BODY_MULTIPLIER UINT64_C(6364136223846793005)
#define BODY_INCREMENT  UINT64_C(1442695040888963407)

enum body_kind {
    /* These advance each item by body_steps(). */
    BODY_COMPUTE,
    BODY_TRIANGULAR,
    BODY_SPIKY,
    BODY_REDUCTION, /* Adds up what they would become, and stores nothing. */
    BODY_TRIAD,     /* STREAM's, over three arrays of doubles. */
    BODY_STENCIL,   /* Three points, from one of two arrays to the other. Each has an edge cell. */
    BODY_FILL,      /* Only stores, */
    BODY_REFILL,    /* and the same where the program has stored before. */
    BODY_EMPTY,
};

struct body_args {
    uint64_t kind;
    int64_t count;
    uint64_t loops; /* How many came before this one. */
};

static inline uint64_t body_steps(const struct body_args *args, int64_t index)
{
    if (args->kind == BODY_TRIANGULAR)
        return 1 + (uint64_t)((double)index * (2.0 * BODY_STEPS / (double)args->count));
    return args->kind == BODY_SPIKY && index % 1000 == 500 ? 50 * BODY_STEPS : BODY_STEPS;
}

static inline int64_t body_words(const struct body_args *args)
{
    return args->kind == BODY_TRIAD     ? 3 * args->count
           : args->kind == BODY_STENCIL ? 2 * (args->count + 2)
                                        : args->count;
}

#ifdef __cplusplus
extern "C" {
#endif

/* Returns a reduction's sum. */
__attribute__((visibility("default"))) uint64_t body(const struct body_args *args, uint64_t *items,
                                                     int64_t begin, int64_t end);

#ifdef __cplusplus
}
#endif
