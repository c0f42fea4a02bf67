/* What cg and its module agree on. */
#pragma once

#include <stdint.h>

/* Every job has these ranges, of one double per cell, and an index per cell. */
enum vector {
    SOLUTION,
    RESIDUAL,
    DIRECTION,
    PRODUCT,
    VECTORS
};

struct poisson_args {
    int64_t side;
    double factor;
};

/* Row `i` of the five-point Laplacian on a square of `cells`, times x. */
static inline double laplacian(const double *x, int64_t i, int64_t side, int64_t cells)
{
    const int64_t column = i % side;
    return 4 * x[i] - (column > 0 ? x[i - 1] : 0) - (column < side - 1 ? x[i + 1] : 0) -
           (i >= side ? x[i - side] : 0) - (i < cells - side ? x[i + side] : 0);
}
