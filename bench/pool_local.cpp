/* wsd with lambdas, on borrowed seats. Its only settings are those of the environment. */
#include <functional>
#include <ws/parallel.hpp>

#include "bench/runner.h"

uint64_t *pool_open(const char *, const body_args *args)
{
    return runner_alloc(args);
}

uint64_t pool_run(const body_args *args, uint64_t *items)
{
    const auto add = [=](int64_t begin, int64_t end, uint64_t sum) {
        return sum + body(args, items, begin, end);
    };
    if (args->kind == BODY_REDUCTION)
        return ws::parallel_reduce(0, args->count, uint64_t{}, add, std::plus<>());
    ws::parallel_for(0, args->count, [=](int64_t begin, int64_t end) { add(begin, end, 0); });
    return 0;
}
