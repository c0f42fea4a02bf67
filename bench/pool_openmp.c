/*
 * OpenMP at its cheapest, with one call per thread; or, in the variant "dynamic", with 16 for each
 * to take. Its other settings are in the environment.
 */
#include <omp.h>
#include <string.h>

#include "bench/runner.h"

static int64_t parts; /* 0 unless it is dynamic. */

uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words)
{
    (void)kind;
    parts = strcmp(variant, "dynamic") == 0 ? 16 * omp_get_max_threads() : 0;
    return runner_alloc(words);
}

static uint64_t run_part(const struct body_args *args, uint64_t *array, int64_t part, int64_t of)
{
    return body(args, array, args->count * part / of, args->count * (part + 1) / of);
}

uint64_t pool_run(const struct body_args *args, uint64_t *array)
{
    uint64_t sum = 0;
    /* NOLINTBEGIN(bugprone-branch-clone): they differ in their pragmas. */
    if (parts && args->kind == BODY_REDUCTION) {
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
        for (int64_t part = 0; part < parts; part++)
            sum += run_part(args, array, part, parts);
    } else if (parts) {
#pragma omp parallel for schedule(dynamic)
        for (int64_t part = 0; part < parts; part++)
            run_part(args, array, part, parts);
    } else if (args->kind == BODY_REDUCTION) {
#pragma omp parallel reduction(+ : sum)
        sum += run_part(args, array, omp_get_thread_num(), omp_get_num_threads());
    } else {
#pragma omp parallel
        run_part(args, array, omp_get_thread_num(), omp_get_num_threads());
    }
    /* NOLINTEND(bugprone-branch-clone) */
    return sum;
}
