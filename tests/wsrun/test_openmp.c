/* Each of OpenMP's constructs and variables, on pools of several sizes. */
#include "tests/support/wsrun.h"

/* `variables` are for the shell. With no workers there is no daemon. */
static void run_every_case(unsigned workers, const char *variables)
{
    NEEDS_GCC();
    const struct daemon daemon = workers ? daemon_start(.workers = workers) : (struct daemon){ 0 };
    test_setenv("TSAN_OPTIONS",
                "atexit_sleep_ms=0"); /* It would sleep for a second in each case. */
    CHECK_SHELL(0, CASES);
    char *names = test_format("%s", shell_output());
    CHECK(count_occurrences(names, "\n") > 30);
    for (char *name; *(name = strsep(&names, "\n"));)
        if (shell("%s " WSRUN CASES " %s", variables, name) != 0)
            test_fail(__FILE__, __LINE__, "%s: %s", name, shell_output());
    CHECK_SHELL(0, "%s OMP_CANCELLATION=true " WSRUN CASES " cancellation", variables);
    CHECK_SHELL(0, "%s OMP_MAX_TASK_PRIORITY=9 " WSRUN CASES " priorities", variables);
    CHECK_SHELL(0, "%s " WSRUN CASES " last_task", variables);
    CHECK_HAS(shell_output(), "ran after 1");
    if (workers)
        daemon_stop(&daemon);
}

TEST(every_case_on_one_seat)
{
    NEEDS_PLAIN_BUILD();
    run_every_case(1, "");
}

TEST(every_case_on_two_seats)
{
    run_every_case(2, "");
}

TEST(every_case_on_eight_seats)
{
    NEEDS_PLAIN_BUILD();
    run_every_case(8, "");
}

TEST(every_case_with_no_daemon)
{
    NEEDS_PLAIN_BUILD();
    run_every_case(0, "");
}

TEST(every_case_on_plain_threads)
{
    NEEDS_PLAIN_BUILD();
    run_every_case(2, "WSD_MEMBERS=threads");
}

static void check_settings(const char *variables, const char *expected)
{
    CHECK_SHELL(0, "%s " WSRUN CASES " settings", variables);
    CHECK_HAS(shell_output(), expected);
}

TEST(the_variables_set_the_teams_and_the_schedule)
{
    NEEDS_GCC();
    check_settings("OMP_NUM_THREADS=3", "outer 3, all 3, schedule 2,1");
    check_settings("OMP_NUM_THREADS=' 4 , 2 '", "outer 4, all 8,");
    check_settings("OMP_NUM_THREADS=4,2 OMP_MAX_ACTIVE_LEVELS=1", "outer 4, all 4,");
    check_settings("OMP_NUM_THREADS=3 OMP_NESTED=True", "outer 3, all 9,");
    check_settings("OMP_NUM_THREADS=4,2 OMP_THREAD_LIMIT=3", "outer 3, all 3,");
    check_settings("OMP_NUM_THREADS=9 OMP_DYNAMIC=true taskset -c 0", "outer 1,");
    check_settings("OMP_SCHEDULE='Monotonic: GUIDED, 7\r'", "schedule 3,7");
    check_settings("OMP_SCHEDULE=static", "schedule 1,0");
    check_settings("OMP_NUM_THREADS=5 OMP_DISPLAY_ENV=true", "OMP_NUM_THREADS = '5'");
    check_settings(
        "OMP_NUM_THREADS=2 OMP_DISPLAY_AFFINITY=true OMP_AFFINITY_FORMAT='<%0.3n of %N>'",
        "<001 of 2>");
}

TEST(a_bad_variable_is_named_and_ignored)
{
    NEEDS_GCC();
    static const char *const bad[] = { "OMP_NUM_THREADS=0",   "OMP_NUM_THREADS=2,",
                                       "OMP_SCHEDULE=fast",   "OMP_STACKSIZE=9999999999999G",
                                       "OMP_DYNAMIC=maybe",   "OMP_THREAD_LIMIT=-1",
                                       "OMP_ALLOCATOR=malloc" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        check_settings(test_format("%s taskset -c 0", bad[i]), "outer 1, all 1, schedule 2,1");
        CHECK_HAS(shell_output(), test_format("%.*s is '", (int)strcspn(bad[i], "="), bad[i]));
    }
    check_settings("OMP_SCHEDULE=\"$(printf '\\033[2J')\"", "'\\x1b[2J'");
    CHECK_SHELL(1, "OMP_NUM_THREADS=2 WSD_MEMBERS=none " WSRUN CASES " settings");
    CHECK_HAS(shell_output(), "WSD_MEMBERS is 'none'");
}

TEST(the_variables_that_bind_leave_the_program_its_cpus)
{
    NEEDS_GCC();
    const char *expected = test_format("%lld CPUs", SHELL_NUMBER("env -i nproc"));
    CHECK_SHELL(0, "OMP_PROC_BIND=true OMP_PLACES=cores GOMP_CPU_AFFINITY=0 " WSRUN
                   "--verbose " CASES " affinity");
    CHECK_HAS(shell_output(), expected);
    CHECK_HAS(shell_output(), "the variables that bind threads do nothing");
}

TEST(fortran_has_the_same_runtime)
{
    NEEDS_PLAIN_BUILD();
    file_write("sum.f90", "use omp_lib\n"
                          "integer(omp_nest_lock_kind) :: lock\n"
                          "integer :: total = 0\n"
                          "call omp_init_nest_lock(lock)\n"
                          "call omp_set_num_threads(5_8)\n"
                          "!$omp parallel\n"
                          "call omp_set_nest_lock(lock)\n"
                          "total = total + omp_get_thread_num() + omp_test_nest_lock(lock)\n"
                          "call omp_unset_nest_lock(lock)\n"
                          "call omp_unset_nest_lock(lock)\n"
                          "!$omp end parallel\n"
                          "print '(a, i0)', 'total ', total\n"
                          "end\n");
    CHECK_SHELL(0, "gfortran -fopenmp sum.f90 -o sum && " WSRUN "--verbose ./sum");
    CHECK_HAS(shell_output(), "total 20");
    CHECK_HAS(shell_output(), "no daemon lends it seats");
}
