/* pthreadpool. The variant is the number of tiles per thread. */
#include <err.h>
#include <pthreadpool.h>
#include <stdlib.h>

#include "bench/body.h"
#include "bench/runner.h"

static pthreadpool_t pool;
static size_t tile;

uint64_t *pool_open(const char *variant, int64_t count)
{
    pool = pthreadpool_create(0);
    const size_t tiles = pthreadpool_get_threads_count(pool) * strtoul(variant, NULL, 10);
    if (!pool || !tiles)
        errx(EXIT_FAILURE, "cannot start pthreadpool with %s tiles per thread", variant);
    tile = ((size_t)count + tiles - 1) / tiles;
    return runner_alloc(count);
}

static void run_tile(void *items, size_t begin, size_t length)
{
    body(items, (int64_t)begin, (int64_t)(begin + length));
}

void pool_run(uint64_t *items, int64_t count)
{
    pthreadpool_parallelize_1d_tile_1d(pool, run_tile, items, (size_t)count, tile, 0);
}
