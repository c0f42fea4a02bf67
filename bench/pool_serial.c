/* No pool at all: one thread per process. */
#include "bench/runner.h"

uint64_t *pool_open(const char *variant, const struct body_args *args)
{
    (void)variant;
    return runner_alloc(args);
}

uint64_t pool_run(const struct body_args *args, uint64_t *items)
{
    return body(args, items, 0, args->count);
}
