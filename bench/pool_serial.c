/* No pool at all. */
#include "bench/body.h"
#include "bench/runner.h"

uint64_t *pool_open(const char *variant, int64_t count)
{
    (void)variant;
    return runner_alloc(count);
}

void pool_run(uint64_t *items, int64_t count)
{
    body(items, 0, count);
}
