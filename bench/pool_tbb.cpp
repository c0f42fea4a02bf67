/* oneTBB, with its "auto" or its "static" partitioner. */
#include <string_view>
#include <tbb/parallel_for.h>

#include "bench/body.h"
#include "bench/runner.h"

static bool is_static;

uint64_t *pool_open(const char *variant, int64_t count)
{
    is_static = std::string_view(variant) == "static";
    return runner_alloc(count);
}

void pool_run(uint64_t *items, int64_t count)
{
    const tbb::blocked_range<int64_t> all(0, count, 64);
    const auto chunk = [items](const tbb::blocked_range<int64_t> &range) {
        body(items, range.begin(), range.end());
    };
    if (is_static)
        tbb::parallel_for(all, chunk, tbb::static_partitioner());
    else
        tbb::parallel_for(all, chunk, tbb::auto_partitioner());
}
