/* What timer.c needs of a pool. Each pool is linked into a program of its own. */
#pragma once

#include "bench/tasks/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starts the pool. All of these exit on failure. */
void pool_open(const char *variant);
uint64_t pool_solve(struct tree_args args);

/* Runs any other workload, and returns its answer. */
uint64_t pool_run(const char *workload);

#ifdef __cplusplus
}
#endif
