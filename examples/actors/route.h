/* What actors and its module agree on. The job's range has each actor's count of receipts. */
#pragma once

#include <stdint.h>

struct actors_args {
    uint64_t messages, hops;
};

/* A message's state decides where it goes next. It starts as the message's number. */
static inline uint64_t route_step(uint64_t state)
{
    return state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

static inline uint64_t route_actor(uint64_t state, uint64_t actors)
{
    return (state >> 32) * actors >> 32;
}
