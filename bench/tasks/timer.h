/* What timer.c needs of a pool. Each pool is linked into a program of its own. */
#pragma once

#include "bench/tasks/kernels.h"

#define SORT_KEYS 10000000

#ifdef __cplusplus
extern "C" {
#endif

/* Starts the pool, and returns room for SORT_KEYS. All of these exit on failure. */
uint64_t *pool_open(const char *variant);
uint64_t pool_solve(struct tree_args args);

/* Runs any other workload, "sort" on that room included, and returns its answer. */
uint64_t pool_run(const char *workload);

#ifdef __cplusplus
}
#endif
