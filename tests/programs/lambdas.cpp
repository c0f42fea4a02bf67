/* Usage: lambdas CASE. It exercises <ws/parallel.hpp>, for tests/libclient/test_lambdas.c. */
#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <forward_list>
#include <map>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>
#include <ws/parallel.hpp>

#define NEED(...) ((__VA_ARGS__) ? (void)0 : fail(__LINE__, #__VA_ARGS__))

namespace
{

[[noreturn]] void fail(int line, const char *condition)
{
    std::fprintf(stderr, "lambdas.cpp:%d: %s\n", line, condition);
    _exit(1);
}

/* Takes long enough for a loop of such steps to be shared. */
void work(int microseconds = 5)
{
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
    while (std::chrono::steady_clock::now() < end)
        continue;
}

template <typename Exception, typename F> bool throws(F f)
{
    try {
        f();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

int64_t sum_below(int64_t end)
{
    const auto add = [](int64_t first, int64_t last, int64_t sum) {
        for (int64_t i = first; i < last; i++)
            sum += i;
        return sum;
    };
    return ws::parallel_reduce(0, end, 0, add, std::plus<>());
}

void loops_have_steps_and_two_dimensions()
{
    std::vector<int> visits(9000);
    ws::parallel_for(2, 9000, 3, [&](int64_t i) { visits[i]++; });
    ws::parallel_for(8998, -1, -3, [&](int64_t i) { visits[i]++; }, {});
    for (int i = 0; i < 9000; i++)
        NEED(visits[i] == (i % 3 != 0));
    std::atomic<int> calls = 0;
    ws::parallel_for(INT64_MIN, INT64_MAX, INT64_MAX, [&](int64_t) { calls++; });
    NEED(calls == 3 && throws<ws::error>([] { ws::parallel_for(0, 1, 0, [](int64_t) {}); }));

    visits.assign(9000, 0);
    ws::parallel_for_2d(-1, 2, 5, 3005, [&](int64_t row, int64_t column) {
        visits[(row + 1) * 3000 + column - 5]++;
    });
    ws::options tiled;
    tiled.tile_rows = 32;
    tiled.tile_columns = 40;
    const auto visit_tile = [&](const ws::rect &tile) {
        calls++;
        for (int64_t row = tile.row_begin; row < tile.row_end; row++)
            for (int64_t column = tile.column_begin; column < tile.column_end; column++)
                visits[row * 100 + column]++;
    };
    ws::parallel_for_2d(0, 90, 0, 100, visit_tile, tiled);
    NEED(calls == 3 + 9 && std::count(visits.begin(), visits.end(), 2) == 9000);
    NEED(throws<int>([] { ws::parallel_for_2d(0, 9, 0, 9, [](int64_t, int64_t) { throw 1; }); }));
}

void searches_find_the_first_match()
{
    const auto slowly = [](int64_t i) {
        work(1);
        return i >= 3000 && i % 10 == 7;
    };
    NEED(ws::parallel_find_first(0, INT64_MAX, slowly) == 3007);
    NEED(ws::parallel_find_first(0, 3007, slowly) == 3007);
    NEED(ws::parallel_find_first(5, 2, slowly) == 2);
    const std::deque<std::string> words = { "a", "bb", "cc" };
    const auto is_pair = [](const std::string &word) { return word.size() == 2; };
    NEED(ws::parallel_find_if(words.begin(), words.end(), is_pair) == words.begin() + 1);
    NEED(throws<int>([] { ws::parallel_find_first(0, 900, [](int64_t) -> bool { throw 1; }); }));

    ws::stop_flag stop;
    ws::options stoppable;
    stoppable.stop = &stop;
    const auto give_up = [&stop](int64_t i) {
        if (i == 1000)
            stop.request();
        return false;
    };
    NEED(ws::parallel_find_first(0, INT64_MAX, give_up, stoppable) == INT64_MAX);
}

int global[5000];

void loops_reach_any_memory()
{
    std::vector<std::string> words(5000, "a string too long to be stored in place: ");
    std::vector<bool> is_odd(words.size());
    for (size_t i = 0; i < is_odd.size(); i++)
        is_odd[i] = i % 2;
    int on_stack[5000];
    ws::parallel_for(0, 5000, [&](int64_t i) {
        words[i] += std::to_string(i);
        global[i] = on_stack[i] = is_odd[i];
        work(1);
    });
    for (int i = 0; i < 5000; i++)
        NEED(words[i].substr(41) == std::to_string(i) && global[i] == i % 2 &&
             on_stack[i] == i % 2);

    std::atomic<int64_t> covered = 0;
    ws::parallel_for(-70000, 30000, [&](int64_t first, int64_t last) { covered += last - first; });
    ws::parallel_for(5, 5, [&](int64_t) { covered = 0; });
    ws::parallel_for(5, -5, [&](int64_t) { covered = 0; });
    NEED(covered == 100000);
}

void reductions_keep_order_and_own_memory()
{
    const auto append = [](int64_t first, int64_t last, std::string text) {
        for (int64_t i = first; i < last; i++, work(1))
            text += std::to_string(i);
        return text;
    };
    NEED(ws::parallel_reduce(0, 5000, std::string(), append, std::plus<>()) == append(0, 5000, ""));
    NEED(ws::parallel_reduce(3, 3, std::string("none"), append, std::plus<>()) == "none");
    NEED(sum_below(3000000) == 4499998500000);

    using box = std::unique_ptr<int64_t>;
    const auto count = [](int64_t first, int64_t last, box sum) {
        *sum += last - first;
        work();
        return sum;
    };
    const auto add = [](box left, const box &right) {
        *left += *right;
        return left;
    };
    const auto zero = [] { return std::make_unique<int64_t>(); };
    NEED(*ws::parallel_reduce(0, 9999, zero, count, add) == 9999);
    NEED(*ws::parallel_reduce(0, 9999, zero(), count, add) == 9999);

    const auto add_inverses = [](int64_t first, int64_t last, double sum) {
        for (int64_t i = first; i < last; i++)
            sum += 1 / static_cast<double>(i);
        return sum;
    };
    ws::options fixed;
    fixed.deterministic = true;
    const double first = ws::parallel_reduce(1, 300000, 0, add_inverses, std::plus<>(), fixed);
    NEED(first > 13.18 && first < 13.19);
    for (int round = 0; round < 20; round++, fixed.max_workers ^= 1)
        NEED(ws::parallel_reduce(1, 300000, 0, add_inverses, std::plus<>(), fixed) == first);
}

void a_lock_may_be_held_across_a_nested_loop()
{
    std::mutex mutex;
    std::atomic<int> count = 0;
    ws::parallel_for(0, 64, [&](int64_t) {
        const std::lock_guard<std::mutex> hold(mutex);
        ws::parallel_for(0, 64, [&](int64_t) { work(), count++; });
    });
    NEED(count == 4096);
}

void eight_threads_run_loops()
{
    std::vector<std::thread> threads;
    threads.reserve(8);
    for (int64_t i = 0; i < 8; i++)
        threads.emplace_back([end = 200000 + i] {
            for (int round = 0; round < 50; round++)
                NEED(sum_below(end) == end * (end - 1) / 2);
        });
    for (std::thread &thread : threads)
        thread.join();
}

/* It counts its live copies, so that one which is lost shows. */
struct mishap {
    static inline std::atomic<int> live = 0;
    mishap()
    {
        live++;
    }
    mishap(const mishap &) : mishap()
    {
    }
    mishap &operator=(const mishap &) = delete;
    ~mishap()
    {
        live--;
    }
};

/* Calls run(step), whose steps throw from `first_bad` on, or only there. */
template <typename Run> void need_one_exception(Run run)
{
    for (const bool is_single : { true, false }) {
        std::atomic<int> steps = 0, running = 0;
        const auto step = [&] {
            running++;
            work();
            const int number = steps++;
            running--;
            if (is_single ? number == 100 : number >= 100)
                throw mishap();
        };
        NEED(throws<mishap>([&] { run(step); }));
        const int steps_by_then = steps;
        NEED(running == 0 && mishap::live == 0);
        work(300);
        NEED(steps == steps_by_then && (is_single || steps < 1000));
    }
}

/* NOLINTBEGIN(misc-no-recursion): it is `depth` calls deep. */
template <typename Step> void split(int depth, const Step &step)
{
    if (depth == 0)
        return step();
    ws::parallel_invoke([&] { split(depth - 1, step); }, [&] { split(depth - 1, step); });
}
/* NOLINTEND(misc-no-recursion) */

void exactly_one_exception_arrives()
{
    const auto loop = [](int64_t count, const auto &step) {
        ws::parallel_for(0, count, [&](int64_t) { step(); });
    };
    const auto group = [](int count, const auto &step) {
        ws::task_group tasks;
        for (int i = 0; i < count; i++)
            tasks.run(step);
        tasks.wait();
    };
    need_one_exception([&](auto step) { loop(4096, step); });
    need_one_exception([&](auto step) { loop(64, [&] { loop(64, step); }); });
    need_one_exception([&](auto step) { group(2000, step); });
    need_one_exception([&](auto step) { loop(40, [&] { group(40, step); }); });
    need_one_exception([&](auto step) { group(40, [&] { loop(40, step); }); });
    need_one_exception([&](auto step) { split(11, step); });
    need_one_exception([&](auto step) {
        std::forward_list<int> items(4096);
        ws::parallel_for_each(items.begin(), items.end(), [&](int) { step(); });
    });
    need_one_exception([&](auto step) {
        const auto add = [&](int64_t first, int64_t last, std::vector<mishap> sum) {
            for (sum.emplace_back(); first < last; first++)
                step();
            return sum;
        };
        ws::parallel_reduce(0, 4096, std::vector<mishap>(), add,
                            [](auto left, const auto &) { return left; });
    });

    std::vector<int> items(20000);
    std::iota(items.rbegin(), items.rend(), 0);
    std::atomic<int> comparisons = 0;
    NEED(throws<int>([&] {
        ws::parallel_sort(items.begin(), items.end(),
                          [&](int a, int b) { return ++comparisons > 50000 ? throw 1 : a < b; });
    }));
}

/* NOLINTBEGIN(misc-no-recursion): it is at most n calls deep. */
int64_t fibonacci(int n)
{
    if (n < 2)
        return n;
    int64_t a = 0, b = 0;
    ws::parallel_invoke([&] { a = fibonacci(n - 1); }, [&] { b = fibonacci(n - 2); });
    return a + b;
}
/* NOLINTEND(misc-no-recursion) */

int64_t fibonacci_by_groups(int n)
{
    if (n < 2)
        return n;
    int64_t a = 0, b = 0;
    ws::task_group group;
    group.run([&] { a = fibonacci_by_groups(n - 1); });
    group.run([&] { b = fibonacci_by_groups(n - 2); });
    group.wait();
    return a + b;
}

void invoke_and_groups_run_everything()
{
    NEED(fibonacci(27) == 196418 && fibonacci_by_groups(17) == 1597);
    int a = 0, b = 0, c = 0, d = 0;
    ws::parallel_invoke([&] { a++; }, [&] { b++; }, [&] { c++; }, [&] { d++; });
    NEED(a == 1 && b == 1 && c == 1 && d == 1);

    std::atomic<int> count = 0;
    ws::task_group group;
    for (int i = 0; i < 100; i++)
        group.run([&, one = std::make_unique<int>(1)] {
            count += *one;
            group.run([&] { count++; });
        });
    group.wait();
    NEED(count == 200);

    group.cancel();
    group.run([&] { count++; });
    group.wait();
    group.run([] { throw mishap(); });
    NEED(throws<mishap>([&] { group.wait(); }) && count == 200);
    group.run([&] { count++; });
    group.wait();
    {
        ws::task_group unwaited;
        unwaited.run([&] { work(1000), count++; });
    }
    NEED(count == 202);

    for (int round = 0; round < 100; round++) {
        std::atomic<int> caught = 0;
        const auto wait = [&] { caught += throws<mishap>([&] { group.wait(); }); };
        group.run([] { work(200), throw mishap(); });
        std::thread other(wait);
        wait();
        other.join();
        NEED(caught == 1);
    }
}

void for_each_takes_every_kind_of_iterator()
{
    const auto need_each_once = [](auto items) {
        ws::parallel_for_each(items.begin(), items.end(), [](int &item) { work(1), item++; });
        NEED(std::all_of(items.begin(), items.end(), [](int item) { return item == 1; }));
    };
    for (const size_t size : { 0, 1, 2, 1023, 1024, 1025, 20000 }) {
        need_each_once(std::deque<int>(size));
        need_each_once(std::forward_list<int>(size));
    }
    std::map<int, int> squares;
    std::stringstream text;
    for (int i = 0; i < 10000; i++) {
        squares[i] = 0;
        text << i << ' ';
    }
    ws::parallel_for_each(squares.begin(), squares.end(),
                          [](auto &entry) { entry.second = entry.first * entry.first; });
    NEED(squares[9999] == 99980001 && squares[2] == 4);

    std::atomic<int64_t> sum = 0;
    using words = std::istream_iterator<std::string>;
    ws::parallel_for_each(words(text), words(),
                          [&](const std::string &word) { sum += std::stoi(word); });
    NEED(sum == 49995000);
}

void sorting_matches_the_standard()
{
    std::mt19937 random(1);
    for (const int size : { 0, 1, 2, 17, 130, 501, 5000, 40000 }) {
        const std::function<int(int)> shapes[] = {
            [&](int) { return static_cast<int>(random() >> 1); },
            [&](int) { return static_cast<int>(random() % 3); },
            [](int i) { return i; },
            [](int i) { return -i; },
            [](int i) { return i % 100; },
            [=](int i) { return std::min(i, size - i); },
        };
        for (const auto &shape : shapes) {
            std::vector<int> items(size);
            for (int i = 0; i < size; i++)
                items[i] = shape(i);
            std::vector<int> expected = items;
            std::sort(expected.begin(), expected.end());
            ws::parallel_sort(items.begin(), items.end());
            NEED(items == expected);
        }
    }

    std::deque<std::unique_ptr<std::string>> boxes;
    std::vector<std::string> expected;
    for (int i = 0; i < 5000; i++) {
        expected.push_back(std::to_string(random() % 3000));
        boxes.push_back(std::make_unique<std::string>(expected.back()));
    }
    std::sort(expected.begin(), expected.end(), std::greater<>());
    ws::parallel_sort(boxes.begin(), boxes.end(), [](auto &a, auto &b) { return *a > *b; });
    for (size_t i = 0; i < expected.size(); i++)
        NEED(*boxes[i] == expected[i]);
}

void futures_pass_values_and_exceptions()
{
    const auto six = ws::async([] { return work(500), 6; });
    const auto text = six.then([](int n) { return std::to_string(n * 7); });
    NEED(ws::when_all(six, text).get() == std::make_tuple(6, "42") && text.is_ready());
    NEED(six.get() == 6 && !ws::future<int>().valid());

    const auto box = ws::async([] { return std::make_unique<int>(5); });
    NEED(*box.get() == 5 && throws<std::future_error>([&] { box.get(); }));

    bool has_run = false;
    const auto bad = ws::async([]() -> int { throw mishap(); });
    NEED(throws<mishap>([&] { bad.then([&](int) { has_run = true; }).get(); }) && !has_run);
    NEED(throws<mishap>([&] { ws::when_all(six, bad).get(); }));
    const auto nothing = ws::async([&] { has_run = true; });
    NEED(ws::when_all(nothing, nothing).then([&] { return has_run; }).get());

    std::vector<ws::future<int64_t>> sums;
    sums.reserve(200);
    for (int64_t i = 0; i < 200; i++)
        sums.push_back(ws::async([i] { return ws::async([i] { return sum_below(i); }).get(); }));
    const std::vector<int64_t> values = ws::when_all(sums).get();
    for (int64_t i = 0; i < 200; i++)
        NEED(values.at(i) == i * (i - 1) / 2);
    NEED(ws::when_all(std::vector<ws::future<int>>()).get().empty());

    auto last = ws::async([] { return work(2000), 0; });
    for (int i = 0; i < 30000; i++)
        last = last.then([](int n) { return n + 1; });
    NEED(last.get() == 30000);
}

std::atomic<bool> refuses_tasks;

/* The chain is too long for a stack frame for each link. */
void a_chain_of_refused_tasks_ends_with_the_error()
{
    std::atomic<bool> is_built = false;
    const bool is_inline = getenv("WSD_MODE");
    auto last = ws::async([&] {
        while (!is_built && !is_inline)
            continue;
        refuses_tasks = true;
    });
    for (int i = 0; i < 100000; i++)
        last = last.then([] { NEED(false); });
    is_built = true;
    NEED(throws<ws::error>([&] { last.get(); }));
}

void containers_of_boxes_are_moved()
{
    using boxes = std::vector<std::unique_ptr<int64_t>>;
    const auto add = [](int64_t first, int64_t last, boxes sum) {
        for (; first < last; first++)
            sum.push_back(std::make_unique<int64_t>(first));
        return sum;
    };
    const auto append = [](boxes left, boxes right) {
        std::move(right.begin(), right.end(), std::back_inserter(left));
        return left;
    };
    const auto collect = [&] { return ws::parallel_reduce(0, 1000, boxes(), add, append); };
    const std::optional<boxes> all = ws::async([&] { return std::optional(collect()); }).get();
    NEED(all && all->size() == 1000 && *all->back() == 999);
}

void options_limit_and_stop_the_work()
{
    ws::options one;
    one.max_workers = 1;
    one.priority = ws::priority::batch;
    one.grain = 10;
    std::atomic<int> running = 0;
    const auto alone = [&] {
        NEED(++running == 1);
        work();
        running--;
    };
    ws::parallel_for(
        0, 1000,
        [&](int64_t first, int64_t last) {
            NEED(last - first >= 10 || last == 1000);
            ws::parallel_for(first, last, [&](int64_t) { alone(); });
        },
        one);
    ws::parallel_invoke(
        one, [&] { split(6, alone); }, alone, alone);

    ws::stop_flag stop;
    ws::options stoppable;
    stoppable.stop = &stop;
    std::atomic<int64_t> steps = 0;
    const auto search = [&](int64_t) {
        if (work(1), ++steps == 1000)
            stop.request();
    };
    ws::parallel_for(0, 100000000, search, stoppable);
    NEED(steps >= 1000 && steps < 1000000);
    NEED(throws<ws::error>([&] { ws::async([] {}, stoppable).get(); }));
    std::vector<int> items{ 2, 3, 1 };
    ws::parallel_sort(items.begin(), items.end(), one);
    NEED(items == std::vector<int>{ 1, 2, 3 });

    /* With one worker the functions run in order, so none may start after a stop or an exception.
     */
    const auto never = [] { NEED(false); };
    ws::stop_flag second_stop;
    one.stop = &second_stop;
    NEED(throws<int>([&] {
        ws::parallel_invoke(
            one, alone, [] { throw 1; }, never, never);
    }));
    ws::parallel_invoke(
        one, alone, [&] { second_stop.request(); }, never, never);

    ws::options bad;
    bad.grain = -1;
    NEED(throws<ws::error>([&] { ws::parallel_for(0, 9, search, bad); }));
}

/* This has an effect only in the one case, so that the others start from a fresh library. */
const int64_t static_sum = getenv("RUN_STATIC_LOOPS") ? sum_below(3000000) : 0;
const struct static_user {
    /* NOLINTNEXTLINE(bugprone-exception-escape): an exception should end the test. */
    ~static_user()
    {
        NEED(!static_sum || sum_below(3000000) == static_sum);
    }
} static_user;

void loops_run_before_and_after_main()
{
    if (!getenv("RUN_STATIC_LOOPS")) {
        setenv("RUN_STATIC_LOOPS", "1", true);
        execl("/proc/self/exe", "lambdas", __func__, nullptr);
    }
    NEED(static_sum == 4499998500000);
}

/* Calls f in this thread and in a helper, with nothing to order the two calls. */
template <typename F> void run_in_two_threads(F f)
{
    std::atomic<int> arrived = 0;
    const auto meet = [&] {
        arrived.fetch_add(1, std::memory_order_relaxed);
        while (arrived.load(std::memory_order_relaxed) < 2)
            continue;
        f();
    };
    ws::parallel_invoke(meet, meet);
}

} // namespace

/* This hides the library's function, so that it can fail as it does when memory runs out. */
int ws_group_run(ws_group *group, int (*function)(void *), void (*release)(void *), void *arg)
{
    static const auto real = reinterpret_cast<decltype(&ws_group_run)>(dlsym(RTLD_NEXT, __func__));
    return refuses_tasks ? -ENOMEM : real(group, function, release, arg);
}

extern "C" __attribute__((noinline)) void reached_by_helper()
{
    work();
}

/* NOLINTNEXTLINE(bugprone-exception-escape): an exception should end the test. */
int main(int argc, char **argv)
{
    /* clang-format off */
#define CASE(name) { #name, name }
    const std::map<std::string, void (*)()> cases = {
        CASE(loops_reach_any_memory), CASE(reductions_keep_order_and_own_memory),
        CASE(a_lock_may_be_held_across_a_nested_loop), CASE(eight_threads_run_loops),
        CASE(exactly_one_exception_arrives), CASE(invoke_and_groups_run_everything),
        CASE(for_each_takes_every_kind_of_iterator), CASE(sorting_matches_the_standard),
        CASE(futures_pass_values_and_exceptions), CASE(options_limit_and_stop_the_work),
        CASE(containers_of_boxes_are_moved), CASE(loops_have_steps_and_two_dimensions),
        CASE(searches_find_the_first_match),
    };
    /* clang-format on */
    NEED(argc == 2);
    const std::string name = argv[1];
    if (name == "all") {
        for (const auto &[unused, run] : cases)
            run();
    } else if (name == "loops_run_before_and_after_main") {
        loops_run_before_and_after_main();
    } else if (name == "a_chain_of_refused_tasks_ends_with_the_error") {
        a_chain_of_refused_tasks_ends_with_the_error();
    } else if (name == "race") {
        run_in_two_threads([] { global[0]++; });
    } else if (name == "helper") {
        run_in_two_threads([] { gettid() == getpid() ? work() : reached_by_helper(); });
    } else {
        cases.at(name)();
    }
}
