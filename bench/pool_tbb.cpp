/* oneTBB, with its "auto", "static" or "affinity" partitioner. */
#include <functional>
#include <string_view>
#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>

#include "bench/runner.h"

using range = tbb::blocked_range<int64_t>;

static bool is_static, has_affinity;

uint64_t *pool_open(const char *variant, const body_args *args)
{
    is_static = std::string_view(variant) == "static";
    has_affinity = std::string_view(variant) == "affinity";
    return runner_alloc(args);
}

template <typename Partitioner>
static uint64_t run(const body_args *args, uint64_t *items, Partitioner &&partitioner)
{
    const range all(0, args->count, 64);
    const auto add = [=](const range &part, uint64_t sum) {
        return sum + body(args, items, part.begin(), part.end());
    };
    if (args->kind == BODY_REDUCTION)
        return tbb::parallel_reduce(all, uint64_t{}, add, std::plus<>(), partitioner);
    tbb::parallel_for(
        all, [=](const range &part) { add(part, 0); }, partitioner);
    return 0;
}

uint64_t pool_run(const body_args *args, uint64_t *items)
{
    static tbb::affinity_partitioner affinity;
    if (has_affinity)
        return run(args, items, affinity);
    return is_static ? run(args, items, tbb::static_partitioner())
                     : run(args, items, tbb::auto_partitioner());
}
