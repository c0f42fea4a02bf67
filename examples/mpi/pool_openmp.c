/* Each rank has an OpenMP pool of its own. */
#include <omp.h>

#include "band.h"

int pool_open(void)
{
    return omp_get_max_threads();
}

uint64_t pool_iterations(double width, int64_t begin, int64_t end)
{
    uint64_t total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
    for (int64_t first = begin; first < end; first += 64)
        total += band_iterations(width, first, first + 64 < end ? first + 64 : end);
    return total;
}
