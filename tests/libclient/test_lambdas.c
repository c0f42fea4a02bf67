/* <ws/parallel.hpp>. The checks are in tests/programs/lambdas.cpp, which these tests run. */
#include "tests/support/visit.h"

#define PROGRAM BUILT("tests/programs/lambdas")
#define SOURCES SOURCE("tests/programs/lambdas.cpp")

/* Runs one of the program's cases for each size of pool, then with no daemon, and then inline. */
static void check_everywhere(const char *name)
{
    test_setenv("WSD_SOCKET", "socket");
    for_each_pool_size(workers) {
        const struct daemon daemon = daemon_start(.workers = workers);
        CHECK_SHELL(0, PROGRAM " %s", name);
        daemon_stop(&daemon);
    }
    CHECK_SHELL(0, PROGRAM " %s && WSD_MODE=inline " PROGRAM " %s", name, name);
}

#define CASE(name)                                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        check_everywhere(#name);                                                                   \
    }

CASE(loops_reach_any_memory)
CASE(reductions_keep_order_and_own_memory)
CASE(a_lock_may_be_held_across_a_nested_loop)
CASE(eight_threads_run_loops)
CASE(exactly_one_exception_arrives)
CASE(invoke_and_groups_run_everything)
CASE(for_each_takes_every_kind_of_iterator)
CASE(sorting_matches_the_standard)
CASE(futures_pass_values_and_exceptions)
CASE(a_chain_of_refused_tasks_ends_with_the_error)
CASE(containers_of_boxes_are_moved)
CASE(loops_have_steps_and_two_dimensions)
CASE(searches_find_the_first_match)
CASE(options_limit_and_stop_the_work)
CASE(loops_run_before_and_after_main)

static struct daemon start_for_a_tool(void)
{
    if (test_has_sanitizer())
        test_skip("the library has a sanitizer itself");
    NOT_WIDE();
    test_setenv("WSD_SOCKET", "socket");
    return daemon_start(.workers = 2);
}

/* The library is not instrumented here, as it is not for users. */
TEST(sanitizers_report_nothing_false_and_still_find_a_race)
{
    const struct daemon daemon = start_for_a_tool();
    CHECK_SHELL(0,
                "compile() { g++ -std=c++17 -O1 -fsanitize=$1 %s %s %s -o $1; };"
                "compile address & compile thread; wait $!",
                INCLUDE_HEADERS, SOURCES, LINK_LIBRARY);
    CHECK_SHELL(0, "./address all && setarch -R ./thread all");
    CHECK_SHELL(66, "setarch -R ./thread race");
    CHECK_HAS(shell_output(), "data race");
    daemon_stop(&daemon);
}

TEST(valgrind_reports_nothing)
{
    const struct daemon daemon = start_for_a_tool();
    CHECK_SHELL(0, "valgrind -q --error-exitcode=9 --leak-check=full --fair-sched=yes"
                   " --errors-for-leak-kinds=definite --show-leak-kinds=definite " PROGRAM
                   " exactly_one_exception_arrives");
    daemon_stop(&daemon);
}

TEST(gdb_stops_in_a_lambda_on_a_borrowed_seat_and_the_program_goes_on)
{
    const struct daemon daemon = start_for_a_tool();
    CHECK_SHELL(0, "gdb -nx -batch -ex 'break reached_by_helper' -ex 'run helper' -ex backtrace"
                   " -ex 'shell sleep 0.2' -ex continue " PROGRAM " || true");
    if (strstr(shell_output(), "ptrace"))
        test_skip("this machine forbids debuggers");
    CHECK_HAS(shell_output(), "hit Breakpoint 1");
    CHECK_HAS(shell_output(), "exited normally");
    daemon_stop(&daemon);
}

TEST(the_body_of_a_loop_is_inlined_and_vectorized)
{
    file_write("scale.cpp",
               "#include <ws/parallel.hpp>\n"
               "void scale(std::vector<double> &x, double by)\n"
               "{ ws::parallel_for(0, x.size(), [&x, by](int64_t i) { x[i] *= by; }); }\n");
    CHECK_SHELL(0, "g++ -std=c++17 -O3 -Wall -Wextra -Werror -fopt-info-vec -c %s scale.cpp",
                INCLUDE_HEADERS);
    CHECK_HAS(shell_output(), "loop vectorized");
}
