/* OpenMP at its cheapest: one call per thread. Its variants are set in the environment. */
#include <omp.h>

#include "bench/body.h"
#include "bench/runner.h"

uint64_t *pool_open(const char *variant, int64_t count)
{
    (void)variant;
    return runner_alloc(count);
}

void pool_run(uint64_t *items, int64_t count)
{
#pragma omp parallel
    {
        const int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        body(items, count * thread / threads, count * (thread + 1) / threads);
    }
}
