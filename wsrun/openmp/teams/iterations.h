/* A loop's iterations, in one form for all the types and directions that its variable may have. */
#pragma once

#include "common/base/util.h"

struct iterations {
    uint64_t count;
    uint64_t start, step, end; /* The variable's values, in arithmetic that wraps around. */
};

static inline struct iterations iterations_of(bool has_any, bool is_upwards, uint64_t start,
                                              uint64_t end, uint64_t step)
{
    const uint64_t count = !has_any     ? 0
                           : is_upwards ? divide_up(end - start, step)
                                        : divide_up(start - end, -step);
    return (struct iterations){ count, start, step, end };
}

static inline struct iterations iterations_signed(long start, long end, long step)
{
    return iterations_of(step > 0 ? start < end : start > end, step > 0, (uint64_t)start,
                         (uint64_t)end, (uint64_t)step);
}

static inline struct iterations iterations_unsigned(bool is_upwards, uint64_t start, uint64_t end,
                                                    uint64_t step)
{
    return iterations_of(is_upwards ? start < end : start > end, is_upwards, start, end, step);
}

/* Returns the variable's value at an iteration. The one after the last has the loop's own bound. */
static inline uint64_t iterations_value(const struct iterations *loop, uint64_t iteration)
{
    return iteration == loop->count ? loop->end : loop->start + iteration * loop->step;
}
