/* wsd with lambdas, on borrowed seats. Its only settings are those of the environment. */
#include <functional>
#include <ws/parallel.hpp>

#include "bench/runner.h"

uint64_t *pool_open(const char *, body_kind, int64_t words)
{
    return runner_alloc(words);
}

/* Each instance has lambdas of its own, which wsd tells apart. */
template <int Callback> static uint64_t run(const body_args *args, uint64_t *array)
{
    const auto add = [=](int64_t begin, int64_t end, uint64_t sum) {
        return sum + body(args, array, begin, end);
    };
    if (args->kind == BODY_REDUCTION)
        return ws::parallel_reduce(0, args->count, uint64_t{}, add, std::plus<>());
    ws::parallel_for(0, args->count, [=](int64_t begin, int64_t end) { add(begin, end, 0); });
    return 0;
}

uint64_t pool_run(const body_args *args, uint64_t *array)
{
    static constexpr decltype(&run<0>) callbacks[BODY_CALLBACKS] = { run<0>, run<1>, run<2> };
    return callbacks[args->callback](args, array);
}
