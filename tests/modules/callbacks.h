/* What the tests and their module agree on. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define TALLY_MAX_BOUNDS 64

/* The one range of the callback "tally", whose chunks take no time unless told to. */
struct tally {
    /* What to do. */
    int32_t caller_tid;
    uint32_t quorum;       /* Every chunk waits until this many have been entered. */
    uint64_t ns_per_index; /* Spent spinning. */
    int64_t failing_index;
    int32_t failure; /* Returned by the chunk that has that index. */

    /* What happened. */
    _Atomic uint32_t entered;
    _Atomic uint32_t running;
    _Atomic uint32_t chunks;
    _Atomic uint32_t chunks_in_caller;
    _Atomic uint64_t indices;
    _Atomic uint64_t sum; /* Of the indices, modulo 2^64. */
    struct bounds {
        int64_t begin, end;
    } bounds[TALLY_MAX_BOUNDS]; /* Of the first chunks. */
};
