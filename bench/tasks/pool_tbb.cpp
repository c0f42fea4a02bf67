/* oneTBB: parallel_invoke and parallel_reduce. */
#include <err.h>
#include <string_view>
#include <tbb/blocked_range.h>
#include <tbb/global_control.h>
#include <tbb/parallel_invoke.h>
#include <tbb/parallel_reduce.h>

#include "bench/tasks/timer.h"

#define CONTEXT void
#define JOIN2(context, f, a, g, b)                                                                 \
    tbb::parallel_invoke([&] { g(context, b); }, [&] { f(context, a); })
#include "bench/tasks/trees.h"

void pool_open(const char * /* variant */)
{
    static const tbb::global_control stacks(tbb::global_control::thread_stack_size, 256 << 20);
}

uint64_t pool_solve(struct tree_args args)
{
    return solve_tree(nullptr, args).count;
}

uint64_t pool_run(const char *workload)
{
    if (std::string_view(workload) != "uneven")
        errx(2, "no such workload");
    const auto add_up = [](const tbb::blocked_range<int64_t> &range, uint64_t sum) {
        for (int64_t i = range.begin(); i < range.end(); i++)
            sum += uneven_item(i);
        return sum;
    };
    return tbb::parallel_reduce(tbb::blocked_range<int64_t>(0, UNEVEN_ITEMS), uint64_t{ 0 }, add_up,
                                std::plus<>());
}
