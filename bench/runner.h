/* What runner.c needs of a pool. Each pool is linked into a program of its own. */
#pragma once

#include "bench/body.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starts the pool in the named variant, and returns room for the arrays. Exits on failure. */
uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words);

/* Calls body() so as to cover every index once. In a reduction, returns the sum of its values. */
uint64_t pool_run(const struct body_args *args, uint64_t *array);

/* Zeroed words in ordinary memory, aligned to a page as wsd's are. */
uint64_t *runner_alloc(int64_t words);

#ifdef __cplusplus
}
#endif
