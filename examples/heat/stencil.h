/* One step of heat spreading through a square plate, for a band of its rows. */
#pragma once

#include <stdint.h>

/* Every inner cell becomes the mean of its four neighbours. The edges keep their temperatures. */
static inline void stencil_rows(const float *restrict from, float *restrict to, int64_t size,
                                int64_t begin, int64_t end)
{
    for (int64_t row = begin; row < end; row++)
        for (int64_t i = row * size + 1; i < (row + 1) * size - 1; i++)
            to[i] = 0.25F * ((from[i - 1] + from[i + 1]) + (from[i - size] + from[i + size]));
}
