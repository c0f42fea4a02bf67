/* Uses each public name of the second release's <ws/parallel.hpp>. */
#include <err.h>
#include <list>
#include <numeric>
#include <ws/parallel.hpp>

#define EXPECT(condition) ((condition) ? (void)0 : errx(1, "line %d", __LINE__))

namespace
{

/* The inline forks read the library's structs only when nested. */
/* NOLINTBEGIN(misc-no-recursion): it is at most n calls deep. */
int fib(int n)
{
    int a = n, b = 0;
    if (n >= 2)
        ws::parallel_invoke([&] { a = fib(n - 1); }, [&] { b = fib(n - 2); });
    return a + b;
}
/* NOLINTEND(misc-no-recursion) */

void use_loops(const ws::options &options)
{
    std::vector<int64_t> x(100'000);
    ws::parallel_for(0, x.size(), [&](int64_t i) { x[i] = i; });
    const auto add = [&](int64_t begin, int64_t end, int64_t sum) {
        return std::accumulate(x.begin() + begin, x.begin() + end, sum);
    };
    EXPECT(ws::parallel_reduce(0, x.size(), 0, add, std::plus<>(), options) == 4'999'950'000);
    ws::parallel_sort(x.begin(), x.end(), std::greater<>(), options);
    EXPECT(x.front() == 99'999 && x.back() == 0);

    std::list<int> items(1000, 1);
    const auto increment = [](int &item) { item++; };
    ws::parallel_for_each(items.begin(), items.end(), increment, options);
    EXPECT(items == std::list<int>(1000, 2));
}

void use_shapes(ws::options options)
{
    std::vector<int> x(200);
    ws::parallel_for(
        199, 99, -3, [&](int64_t i) { x[i] = 1; }, options);
    EXPECT(std::accumulate(x.begin(), x.end(), 0) == 34);
    EXPECT(ws::parallel_find_first(
               0, 200, [&](int64_t i) { return x[i] == 1; }, options) == 100);
    EXPECT(ws::parallel_find_if(x.begin(), x.end(), [](int n) { return n > 1; }) == x.end());

    options.tile_rows = options.tile_columns = 5;
    ws::parallel_for_2d(0, 10, 0, 20, [&](int64_t i, int64_t j) { x[i * 20 + j] = 2; });
    const auto mark = [&](ws::rect tile) { x[tile.row_begin * 20 + tile.column_begin]++; };
    ws::parallel_for_2d(0, 10, 0, 20, mark, options);
    EXPECT(std::accumulate(x.begin(), x.end(), 0) == 408);
}

void use_tasks(const ws::options &options)
{
    int value = 0;
    ws::task_group group(options);
    group.run([&] { value = fib(20); });
    group.wait();
    group.cancel();
    EXPECT(value == 6765);

    const ws::future<int> first = ws::async([] { return fib(10); }, options);
    const auto both = ws::when_all(first, first.then([](int n) { return n + 1; }));
    both.wait();
    EXPECT(both.valid() && both.is_ready() && both.get() == std::tuple(55, 56));
    EXPECT(ws::when_all(std::vector{ first }).get() == std::vector{ 55 });
}

std::error_code error_of_bad_grain()
try {
    ws::parallel_for(0, 10, [](int64_t) {}, { -1 });
    return {};
} catch (const ws::error &error) {
    return error.code();
}

} // namespace

int main()
try {
    ws::stop_flag stop;
    const ws::options options{ 7, ws::priority::batch, 2, &stop, true, 16 };
    use_loops(options);
    use_shapes(options);
    use_tasks(options);

    stop.request();
    const auto fail = [](int64_t, int64_t) { errx(1, "a stopped loop ran"); };
    ws::parallel_for(0, 10, fail, options);
    EXPECT(error_of_bad_grain() == std::errc::invalid_argument);
} catch (const std::exception &error) {
    errx(1, "%s", error.what());
}
