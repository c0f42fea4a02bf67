/* A parallel radix sort of 64-bit keys, which starts from the highest bit in which they differ. */
#pragma once

#include <ws/module.h>

struct radix_part {
    /* Two arrays of `count` keys. The sort overwrites both, and nothing else may write to them. */
    uint64_t *keys, *spare;
    size_t count;
    size_t place; /* The index of this part's first key in the whole sorted output. */
    /* Called with each run of keys once it is sorted, on any thread. */
    void (*store)(const uint64_t *keys, size_t count, size_t place, const void *arg);
    const void *arg;
};

/* Sorts the keys and passes them to `store`. Returns 0, ENOMEM or ECANCELED. */
int radix_sort(ws_task *task, const struct radix_part *part);
