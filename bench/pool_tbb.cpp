/* oneTBB, with its "auto", "static" or "affinity" partitioner. */
#include <functional>
#include <string_view>
#include <tbb/parallel_for.h>
#include <tbb/parallel_reduce.h>

#include "bench/runner.h"

using range = tbb::blocked_range<int64_t>;

static bool is_static, has_affinity;
static size_t grain;

uint64_t *pool_open(const char *variant, body_kind kind, int64_t words)
{
    is_static = std::string_view(variant) == "static";
    has_affinity = std::string_view(variant) == "affinity";
    grain = kind == BODY_JUMP ? 1 : 64; /* Other bodies have only cheap items. */
    return runner_alloc(words);
}

template <typename Partitioner>
static uint64_t run(const body_args *args, uint64_t *array, Partitioner &&partitioner)
{
    const range all(0, args->count, grain);
    const auto add = [=](const range &part, uint64_t sum) {
        return sum + body(args, array, part.begin(), part.end());
    };
    if (args->kind == BODY_REDUCTION)
        return tbb::parallel_reduce(all, uint64_t{}, add, std::plus<>(), partitioner);
    tbb::parallel_for(
        all, [=](const range &part) { add(part, 0); }, partitioner);
    return 0;
}

uint64_t pool_run(const body_args *args, uint64_t *array)
{
    static tbb::affinity_partitioner affinities[BODY_CALLBACKS];
    if (has_affinity)
        return run(args, array, affinities[args->callback]);
    return is_static ? run(args, array, tbb::static_partitioner())
                     : run(args, array, tbb::auto_partitioner());
}
