/* No pool at all: one thread per process. */
#include "bench/runner.h"

uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words)
{
    (void)kind;
    (void)variant;
    return runner_alloc(words);
}

uint64_t pool_run(const struct body_args *args, uint64_t *array)
{
    return body(args, array, 0, args->count);
}
