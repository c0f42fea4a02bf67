/* A parallel radix sort of 64-bit keys, from the highest bit in which they differ. */
#pragma once

#include <ws/module.h>

struct radix_part {
    uint64_t *keys, *spare; /* Both are overwritten, and nothing else may write to them. */
    size_t count;
    size_t place; /* Of its first key in the whole. */
    /* Gets each stretch of keys once it is in order, on any thread. */
    void (*store)(const uint64_t *keys, size_t count, size_t place, const void *arg);
    const void *arg;
};

/* Returns 0, ENOMEM or ECANCELED. */
int radix_sort(ws_task *task, const struct radix_part *part);
