/* pthreadpool. The variant is the number of tiles per thread. */
#include <err.h>
#include <pthreadpool.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "bench/runner.h"

struct call {
    const struct body_args *args;
    uint64_t *items;
    _Atomic uint64_t sum;
};

static pthreadpool_t pool;
static size_t tile;

uint64_t *pool_open(const char *variant, const struct body_args *args)
{
    pool = pthreadpool_create(0);
    const size_t tiles = pthreadpool_get_threads_count(pool) * strtoul(variant, NULL, 10);
    if (!pool || !tiles)
        errx(EXIT_FAILURE, "cannot start pthreadpool with %s tiles per thread", variant);
    tile = ((size_t)args->count + tiles - 1) / tiles;
    return runner_alloc(args);
}

static void run_tile(void *context, size_t begin, size_t length)
{
    struct call *call = context;
    const uint64_t sum = body(call->args, call->items, (int64_t)begin, (int64_t)(begin + length));
    if (sum)
        call->sum += sum;
}

uint64_t pool_run(const struct body_args *args, uint64_t *items)
{
    struct call call = { .args = args, .items = items };
    pthreadpool_parallelize_1d_tile_1d(pool, run_tile, &call, (size_t)args->count, tile, 0);
    return call.sum;
}
