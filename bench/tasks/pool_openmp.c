/* OpenMP: tasks for the trees, and a dynamic schedule for the uneven loop. */
#include <err.h>
#include <stddef.h>
#include <string.h>

#include "bench/tasks/timer.h"

#define CONTEXT void
/* clang-format off */
#define JOIN2(context, f, a, g, b)                                                                 \
    do {                                                                                           \
        void *const second = (b);                                                                  \
        _Pragma("omp task firstprivate(second)") g(NULL, second);                                  \
        f(context, a);                                                                             \
        _Pragma("omp taskwait")                                                                    \
    } while (0)
/* clang-format on */
#include "bench/tasks/trees.h"

void pool_open(const char *variant)
{
    (void)variant;
}

uint64_t pool_solve(struct tree_args args)
{
    uint64_t count = 0;
#pragma omp parallel
#pragma omp single
    count = solve_tree(NULL, args).count;
    return count;
}

uint64_t pool_run(const char *workload)
{
    if (strcmp(workload, "uneven") != 0)
        errx(2, "no such workload");
    uint64_t sum = 0;
#pragma omp parallel for schedule(dynamic, 32) reduction(+ : sum)
    for (int64_t i = 0; i < UNEVEN_ITEMS; i++)
        sum += uneven_item(i);
    return sum;
}
