/* What runner.c needs of a pool. Each pool is linked into a program of its own. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts the pool in the named variant, and returns room for `count` items. Exits on failure. */
uint64_t *pool_open(const char *variant, int64_t count);

/* Calls body() so as to cover [0, count) once. */
void pool_run(uint64_t *items, int64_t count);

/* Zeroed items in ordinary memory, aligned to a page as wsd's are. */
uint64_t *runner_alloc(int64_t count);

#ifdef __cplusplus
}
#endif
