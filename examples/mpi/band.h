/* A rank's part of the work: a band of rows of one frame of a zoom into the Mandelbrot set. */
#pragma once

#include <stdint.h>

#define SIDE           256
#define MAX_ITERATIONS 400

/* The set's edge crosses the frame, so some bands cost many times what others do. */
static inline uint64_t band_iterations(double width, int64_t begin, int64_t end)
{
    uint64_t total = 0;
    for (int64_t pixel = begin; pixel < end; pixel++) {
        const int64_t row = pixel / SIDE, column = pixel % SIDE;
        const double a = -0.125 + width * ((double)column / SIDE - 0.5);
        const double b = 0.85 + width * ((double)row / SIDE - 0.5);
        double x = 0, y = 0;
        for (int i = 0; i < MAX_ITERATIONS && x * x + y * y <= 4; i++, total++) {
            const double next = x * x - y * y + a;
            y = 2 * x * y + b;
            x = next;
        }
    }
    return total;
}

/* For each pool. The first returns how many threads it has for this rank. */
int pool_open(void);
uint64_t pool_iterations(double width, int64_t begin, int64_t end);
