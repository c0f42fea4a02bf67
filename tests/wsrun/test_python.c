/*
 * numpy on each kind of OpenBLAS, with Python's habits. WSD_TEST_PYTHON may name another Python, on
 * any BLAS, to take the place of Debian's.
 */
#include <signal.h>

#include "tests/support/busy.h"
#include "tests/support/wsrun.h"

#define HABITS " " TOP_SRCDIR "/tests/wsrun/programs/habits.py "

static const char *python_on(const char *folder)
{
    return test_format("env LD_LIBRARY_PATH=%s /usr/bin/python3" HABITS, folder);
}

/* Returns the command that runs a case, on one of Debian's builds or else on the other Python. */
static const char *python(const char *build)
{
    NEEDS_PLAIN_BUILD();
    NOT_WIDE();
    const char *other = getenv("WSD_TEST_PYTHON");
    if (other && strcmp(build, "pthread") != 0)
        test_leave_out();
    return other ? test_format("%s" HABITS, other) : python_on(openblas_folder(build));
}

static void check_habits(const char *command)
{
    static const char *const cases[] = { "answers", "children", "joblib_workers", "threads",
                                         "interrupt" };
    const struct daemon daemon = daemon_start(.workers = 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_SHELL(0, WSRUN "--verbose %s %s", command, cases[i]);
        CHECK_HAS(shell_output(), "its teams run on the pool");
        CHECK_EQ(count_occurrences(shell_output(), "Warning"), 0);
    }
    CHECK_SHELL(0, WSRUN "--max-workers 1 %s answers", command);
    CHECK_SHELL(0, "WSD_OPENBLAS_THREADS=fixed " WSRUN "--max-workers 1 %s answers", command);
    CHECK_SHELL(0, "WSD_MEMBERS=threads " WSRUN "%s threads", command);

    CHECK_SHELL(0, "%s limits", command);
    const char *expected = test_format("%s", shell_output());
    CHECK_HAS(expected, "], [1");
    for (unsigned workers = 1; workers <= 2; workers++) {
        CHECK_SHELL(0, WSRUN "--max-workers %u %s limits", workers, command);
        CHECK(strcmp(shell_output(), expected) == 0);
    }
    daemon_stop(&daemon);
}

TEST(the_habits_work_on_openblas_with_threads_that_yield)
{
    check_habits(python("pthread"));
}

TEST(the_habits_work_on_openblas_for_openmp)
{
    check_habits(python("openmp"));
}

/* Later versions wait with no call at all, as this copy does. The two names are of one length. */
TEST(the_habits_work_on_openblas_with_threads_that_only_spin)
{
    python("spinning");
    const char *folder = openblas_folder("pthread");
    CHECK_SHELL(0, "cp %s/libblas.so.3 %s/liblapack.so.3 .", folder, folder);
    CHECK_SHELL(0, "sed s/sched_yield/getpagesize/ %s/libopenblas.so.0 >libopenblas.so.0", folder);
    check_habits(python_on(test_folder()));
}

TEST(an_import_connects_to_nothing_and_leaves_no_thread_spinning)
{
    const char *command = python("pthread");
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, WSRUN "--verbose %s only_import", command);
    CHECK_HAS(shell_output(), "it found ");
    CHECK_EQ(count_occurrences(shell_output(), "run on the pool"), 0);
    CHECK(SHELL_NUMBER(WSRUN "%s only_import", command) < 10000);
    daemon_stop(&daemon);
}

/* The pool's one seat is on the CPU that the caller has, so no seat will come for those threads. */
TEST(threads_that_are_woken_in_an_idle_process_get_to_run)
{
    const char *command = python("pthread");
    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_SHELL(0, "OMP_NUM_THREADS=2 timeout -s KILL 30 " WSRUN "%s idle_thread", command);
    daemon_stop(&daemon);
}

/* This is for the cases that read OpenBLAS's own count of threads, which they ask to be 2. */
static const char *debians_python(void)
{
    if (getenv("WSD_TEST_PYTHON"))
        test_leave_out();
    test_setenv("OPENBLAS_NUM_THREADS", "2");
    return python("pthread");
}

TEST(a_main_thread_that_is_pinned_for_a_while_leaves_the_count_as_it_was)
{
    const char *command = debians_python();
    CHECK_EQ(SHELL_NUMBER(WSRUN "%s pinned_for_a_while", command), 2);
}

static pid_t start_busy(const char *options, const char *output)
{
    return start_shell(test_format(WSRUN "%s %s busy >%s", options, debians_python(), output));
}

static bool has_count(const char *output, int count)
{
    return shell("tail -n 1 %s | grep -qx %d", output, count) == 0;
}

TEST(openblas_has_the_pool_alone_and_one_thread_in_a_crowd)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t pid = start_busy("", "first");
    CHECK_SOON(count_loans(&daemon, pid) > 0);
    CHECK(shell(WSCTL " --socket socket status --json | jq -e '.clients[].name == \"python3\"'") ==
          0);
    const pid_t other = start_busy("", "second");
    CHECK_SOON(has_count("first", 1) && has_count("second", 1));
    CHECK_EQ(kill(other, SIGKILL), 0);
    process_wait(other);
    CHECK_SOON(has_count("first", 2) && count_loans(&daemon, pid) > 0);

    file_write("rest", "");
    await_sleep(pid);
    CHECK_EQ(count_loans(&daemon, pid), 0);
    daemon_stop(&daemon);
}

TEST(an_urgent_openblas_keeps_its_threads_beside_a_batch_one)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t batch = start_busy("--priority batch", "batch");
    CHECK_SOON(count_loans(&daemon, batch) > 0);
    const pid_t urgent = start_busy("--priority urgent", "urgent");
    CHECK_SOON(has_count("batch", 1) && count_loans(&daemon, urgent) == 2);
    CHECK_EQ(SHELL_NUMBER("grep -cx 1 urgent || true"), 0);
    file_write("stop", "");
    CHECK_EQ(process_wait(urgent), 0);
    CHECK_EQ(process_wait(batch), 0);
    daemon_stop(&daemon);
}
