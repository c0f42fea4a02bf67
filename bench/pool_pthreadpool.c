/* pthreadpool. The variant is the number of tiles per thread. */
#include <err.h>
#include <pthreadpool.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "bench/runner.h"

struct call {
    const struct body_args *args;
    uint64_t *array;
    _Atomic uint64_t sum;
};

static pthreadpool_t pool;
static size_t tiles;

uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words)
{
    (void)kind;
    pool = pthreadpool_create(0);
    tiles = pthreadpool_get_threads_count(pool) * strtoul(variant, NULL, 10);
    if (!pool || !tiles)
        errx(EXIT_FAILURE, "cannot start pthreadpool with %s tiles per thread", variant);
    return runner_alloc(words);
}

static void run_tile(void *context, size_t begin, size_t length)
{
    struct call *call = context;
    const uint64_t sum = body(call->args, call->array, (int64_t)begin, (int64_t)(begin + length));
    if (sum)
        call->sum += sum;
}

uint64_t pool_run(const struct body_args *args, uint64_t *array)
{
    struct call call = { .args = args, .array = array };
    const size_t tile = ((size_t)args->count + tiles - 1) / tiles;
    pthreadpool_parallelize_1d_tile_1d(pool, run_tile, &call, (size_t)args->count, tile, 0);
    return call.sum;
}
