/* Members and their seats, as seen from outside the program. */
#include <signal.h>

#include "tests/support/busy.h"
#include "tests/support/wsrun.h"

#define CTL WSCTL " --socket socket "

/* Starts the case "busy", which writes its count of regions to a file. */
static pid_t start_busy(const char *options, const char *output)
{
    return start_shell(test_format(WSRUN "%s " CASES " busy >%s", options, output));
}

static void await_help(void)
{
    unlink("started");
    CHECK_SOON(access("started", F_OK) == 0);
}

static void stop_busy(pid_t pid)
{
    file_write("stop", "");
    CHECK_EQ(process_wait(pid), 0);
}

TEST(a_region_that_has_stalled_starts_at_home_next_time)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, WSRUN "--max-workers 1 --verbose " CASES " remembering");
    CHECK_EQ(count_occurrences(shell_output(), "so its team runs as plain threads"), 1);
}

TEST(a_limit_holds_for_fibers_and_for_plain_threads)
{
    NEEDS_PLAIN_BUILD();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_EQ(SHELL_NUMBER(WSRUN "--max-workers 1 " CASES " overlap"), 1);
    CHECK_EQ(SHELL_NUMBER(WSRUN CASES " overlap"), 2);
    CHECK_SHELL(0, WSRUN "--max-workers 1 " CASES " confinement");
    CHECK_SHELL(0, "WSD_MEMBERS=threads " WSRUN "--max-workers 1 " CASES " confinement");
    daemon_stop(&daemon);
}

/* The crowd makes the program reserve its seat, and the end of the crowd must not give it two. */
TEST(a_limit_holds_while_a_crowd_comes_and_goes)
{
    NEEDS_PLAIN_BUILD();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, "{ for i in 1 2 3 4 5; do " WSRUN "--priority urgent " CASES
                   " overlap; sleep 0.03; done >others & };"
                   " for i in 1 2 3; do " WSRUN "--max-workers 1 " CASES " overlap; done; wait");
    CHECK(strcmp(shell_output(), "1\n1\n1\n") == 0);
    daemon_stop(&daemon);
}

TEST(a_child_of_fork_runs_regions)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, WSRUN "--verbose " CASES " forking");
    CHECK_EQ(count_occurrences(shell_output(), "run on the pool"), 3);
    daemon_stop(&daemon);
}

TEST(a_signal_handler_may_fork_and_take_its_time)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, WSRUN CASES " slow_handler");
    CHECK_SHELL(0, "WSD_MEMBERS=threads " WSRUN CASES " slow_handler");
}

TEST(the_process_ends_with_its_last_thread)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, "timeout -s KILL 60 " WSRUN CASES " main_exits_first");
    daemon_stop(&daemon);
}

TEST(a_change_of_credentials_reaches_every_thread)
{
    NEEDS_PLAIN_BUILD();
    if (geteuid() != 0)
        test_skip("it needs root");
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, WSRUN CASES " credentials");
    CHECK_SHELL(0, WSRUN "--max-workers 1 " CASES " credentials");
    daemon_stop(&daemon);
}

TEST(a_member_has_the_stack_that_was_asked_for_and_no_more)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, "OMP_STACKSIZE=40M " WSRUN CASES " stack_of_30_mib");
    CHECK_SHELL(128 + SIGSEGV, "ulimit -c 0; OMP_STACKSIZE=20M " WSRUN CASES " stack_of_30_mib");
}

TEST(a_debugger_shows_where_a_member_crashed)
{
    NEEDS_PLAIN_BUILD();
    static const char *const choices[] = { "", "fibers" };
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        CHECK_SHELL(0,
                    "OMP_STACKSIZE=64K WSD_MEMBERS=%s " WSRUN "--verbose gdb -q -nx -batch -ex run "
                    "-ex 'bt -8' --args " CASES " stack_of_30_mib",
                    choices[i]);
        CHECK_HAS(shell_output(), "SIGSEGV");
        CHECK_HAS(shell_output(), "stack_of_30_mib._omp_fn");
        CHECK_EQ(count_occurrences(shell_output(), "since it runs under a debugger"), i == 0);
    }
}

TEST(the_tools_show_a_program_and_an_idle_one_costs_nothing)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = start_busy("", "count");
    await_help();
    CHECK_SHELL(0,
                CTL "top --json --count 1 --interval 0.3 | jq -e '.clients[] | select(.pid == %d) |"
                    " .name == \"cases\" and .caller_cpus > 0.05'",
                pid);
    file_write("rest", "");
    await_sleep(pid);
    CHECK_EQ(count_loans(&daemon, pid), 0);
    daemon_stop(&daemon);
}

TEST(a_program_outlives_its_daemon_and_joins_the_next)
{
    NEEDS_GCC();
    struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = start_busy("", "count");
    CHECK_SOON(daemon_status(daemon.socket)->n_clients > 0 && access("started", F_OK) == 0);
    daemon_kill(&daemon);
    daemon = daemon_start(.workers = 2);
    CHECK_SOON(shell(CTL "status --json | jq -e '.clients[] | select(.pid == %d)'", pid) == 0);
    stop_busy(pid);
    daemon_stop(&daemon);
}

TEST(a_program_shares_the_pool_with_lambdas)
{
    NEEDS_GCC();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = start_busy("", "count");
    await_help();
    struct busy *busy = busy_start();
    busy_check_helped(busy);
    CHECK_SOON(count_loans(&daemon, pid) > 0);
    busy_stop(busy);
    stop_busy(pid);
    daemon_stop(&daemon);
}

TEST(normal_programs_give_way_to_an_urgent_one)
{
    NEEDS_PLAIN_BUILD();
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t urgent = start_busy("--priority urgent", "urgent");
    await_help();
    pid_t others[3];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = start_busy("", test_format("normal%zu", i));
    CHECK_SOON(
        shell(CTL "status --json | jq -e '[.clients[] | select(.cpu_ns > 1e8)] | length == 4'") ==
        0);
    stop_busy(urgent);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        stop_busy(others[i]);
        const long long regions = SHELL_NUMBER("cat normal%zu", i);
        CHECK(regions > 0 && SHELL_NUMBER("cat urgent") > 2 * regions);
    }
    daemon_stop(&daemon);
}
