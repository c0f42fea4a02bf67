/* wsd with lambdas, on borrowed seats: parallel_invoke and parallel_reduce. */
#include <err.h>
#include <string_view>
#include <ws/parallel.hpp>

#include "bench/tasks/timer.h"

#define CONTEXT void
#define JOIN2(context, f, a, g, b)                                                                 \
    ws::parallel_invoke([&] { f(context, a); }, [&] { g(context, b); })
#include "bench/tasks/trees.h"

void pool_open(const char * /* variant */)
{
}

uint64_t pool_solve(struct tree_args args)
{
    return solve_tree(nullptr, args).count;
}

uint64_t pool_run(const char *workload)
{
    if (std::string_view(workload) != "uneven")
        errx(2, "no such workload");
    const auto add_up = [](int64_t begin, int64_t end, uint64_t sum) {
        for (int64_t i = begin; i < end; i++)
            sum += uneven_item(i);
        return sum;
    };
    return ws::parallel_reduce(0, UNEVEN_ITEMS, uint64_t{ 0 }, add_up, std::plus<>());
}
