/* The project's OpenMP cases as clang builds them, on LLVM's runtime with its threads adopted. */
#include "tests/support/busy.h"
#include "tests/support/wsrun.h"

#define ADOPTED     "it found LLVM's OpenMP in libomp.so.5, and adopts its threads"
#define ON_THE_POOL "its teams run on the pool"

/* These fail on LLVM 14's runtime without wsrun too. */
static const char *const beyond_llvm[] = {
    "a_pause_ends_the_members",                          /* A soft pause keeps them. */
    "a_long_chain_of_detached_tasks_needs_little_stack", /* It recurses. */
    "any_thread_may_complete_a_detached_task",           /* One of its own assertions fails. */
    "tiny_dynamic_chunks_keep_the_last_value",           /* It loses the value. */
    /* About one run in 100 crashes: https://github.com/llvm/llvm-project/issues/85963. */
    "waits_for_dependences_give_the_serial_answer",
};

static void build_cases(void)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, "clang -fopenmp=libomp -O1 -D_GNU_SOURCE -I" TOP_SRCDIR " " TOP_SRCDIR
                   "/tests/wsrun/programs/*.c -lm -o cases");
    test_setenv("KMP_INHERIT_FP_CONTROL", "false"); /* The cases give each member its own modes. */
}

static bool is_beyond_llvm(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(beyond_llvm); i++)
        if (strcmp(name, beyond_llvm[i]) == 0)
            return true;
    return false;
}

static void run_every_case(unsigned workers, const char *variables)
{
    build_cases();
    const struct daemon daemon = daemon_start(.workers = workers);
    CHECK_SHELL(0, "./cases");
    char *names = test_format("%s", shell_output());
    CHECK(count_occurrences(names, "\n") > 30);
    for (char *name; *(name = strsep(&names, "\n"));)
        if (!is_beyond_llvm(name)) {
            const int status = shell("%s " WSRUN "--verbose ./cases %s", variables, name);
            if (status != 0 || !strstr(shell_output(), ADOPTED))
                test_fail(__FILE__, __LINE__, "%s: status %d: %s", name, status, shell_output());
        }
    daemon_stop(&daemon);
}

TEST(every_case_on_one_seat)
{
    run_every_case(1, "");
}

TEST(every_case_on_two_seats)
{
    run_every_case(2, "");
}

TEST(every_case_on_plain_threads)
{
    run_every_case(2, "WSD_MEMBERS=threads");
}

/* Each of these would have the runtime spin for ever, or bind its threads. */
#define HOSTILE                                                                                    \
    "OMP_WAIT_POLICY=active KMP_BLOCKTIME=infinite KMP_LIBRARY=turnaround KMP_USE_YIELD=0 "        \
    "OMP_PROC_BIND=true OMP_PLACES=cores KMP_AFFINITY=compact "

TEST(members_keep_to_their_limit_and_find_the_way_home)
{
    NOT_WIDE();
    build_cases();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_EQ(SHELL_NUMBER(WSRUN "./cases overlap"), 2);
    CHECK_EQ(SHELL_NUMBER(WSRUN "--max-workers 1 ./cases overlap"), 1);
    CHECK_EQ(SHELL_NUMBER(HOSTILE WSRUN "--max-workers 1 ./cases overlap"), 1);
    CHECK_EQ(SHELL_NUMBER(HOSTILE WSRUN "./cases affinity"), SHELL_NUMBER("env -i nproc"));
    CHECK_SHELL(0, WSRUN "--max-workers 1 ./cases confinement");
    CHECK_SHELL(0, WSRUN "--max-workers 1 --verbose ./cases remembering");
    CHECK_EQ(count_occurrences(shell_output(), "so its team runs as plain threads"), 1);
    CHECK_SHELL(0, WSRUN "--verbose ./cases fork_once");
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 2);
    CHECK_SHELL(0, WSRUN "--max-workers 1 ./cases own_threads");
    daemon_stop(&daemon);
}

TEST(a_program_has_its_priority_and_shows_in_the_tools)
{
    NOT_WIDE();
    build_cases();
    const struct daemon daemon = daemon_start(.workers = 2);
    const pid_t urgent = start_shell(WSRUN "--priority urgent ./cases busy >urgent");
    CHECK_SOON(access("started", F_OK) == 0);
    pid_t others[3];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = start_shell(test_format(WSRUN "./cases busy >normal%zu", i));
    CHECK_SOON(shell(WSCTL " --socket socket status --json | jq -e '[.clients[] |"
                           " select(.name == \"cases\" and .cpu_ns > 1e8)] | length == 4'") == 0);
    file_write("stop", "");
    CHECK_EQ(process_wait(urgent), 0);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        CHECK_EQ(process_wait(others[i]), 0);
        const long long regions = SHELL_NUMBER("cat normal%zu", i);
        CHECK(regions > 0 && SHELL_NUMBER("cat urgent") > 2 * regions);
    }
    daemon_stop(&daemon);
}

/* A runtime that is left alone has a kernel thread for each member, whatever the limit. */
static void check_left_alone(const char *variables, const char *reason)
{
    CHECK_SHELL(0, "%s " WSRUN "--verbose --max-workers 1 ./cases count_carriers", variables);
    CHECK_HAS(shell_output(), reason);
    CHECK_HAS(shell_output(), "<4>");
    CHECK_EQ(count_occurrences(shell_output(), "seats"), 0);
}

TEST(a_runtime_that_cannot_be_adopted_runs_as_usual)
{
    build_cases();
    CHECK_SHELL(0, "WSD_ADOPT='openblas, llvm' " WSRUN "--max-workers 1 ./cases count_carriers");
    CHECK_HAS(shell_output(), "<1>");
    check_left_alone("WSD_ADOPT=none", "leaves it alone, since WSD_ADOPT does not name it");
    check_left_alone("WSD_ADOPT=openblas", "WSD_ADOPT does not name it");
    check_left_alone("OMP_TOOL=disabled", "OMP_TOOL turns off");
    CHECK_SHELL(1, "WSD_ADOPT=llvm,tbb " WSRUN "./cases count_carriers");
    CHECK_HAS(shell_output(), "WSD_ADOPT has 'tbb'");

    file_write("tool.c", "int puts(const char *);\n"
                         "void *ompt_start_tool(void) { puts(\"the tool\"); return 0; }\n");
    CHECK_SHELL(0, "gcc -shared -fPIC tool.c -o tool.so");
    check_left_alone("LD_PRELOAD=./tool.so", "another tool uses");
    CHECK_HAS(shell_output(), "the tool\n");

    /* The new names are as long as the old. The first copy only lists its cases. */
    const char *original = "$(ldd cases | awk '/libomp/ { print $3 }')";
    CHECK_SHELL(0, "sed s/pthread_cond_wait/pthread_cond_WAIT/ %s >libomp.so.5", original);
    CHECK_SHELL(0, "LD_LIBRARY_PATH=. " WSRUN "--verbose ./cases");
    CHECK_HAS(shell_output(), "it does not start and wake its threads in the usual way");
    CHECK_SHELL(0,
                "sed s/libomp.so.5/libxyz.so.5/ %s >libxyz.so.5 &&"
                " sed -i s/libomp.so.5/libxyz.so.5/ cases",
                original);
    check_left_alone("LD_LIBRARY_PATH=.", "an unknown OpenMP runtime in libxyz.so.5");
}

TEST(intels_name_is_known)
{
    build_cases();
    CHECK_SHELL(0, "sed s/libomp.so.5/libiomp5.so/ $(ldd cases | awk '/libomp/ { print $3 }')"
                   " >libiomp5.so && sed -i s/libomp.so.5/libiomp5.so/ cases");
    CHECK_SHELL(0, "LD_LIBRARY_PATH=. " WSRUN "--verbose --max-workers 1 ./cases count_carriers");
    CHECK_HAS(shell_output(), "Intel's OpenMP in libiomp5.so, and adopts its threads");
    CHECK_HAS(shell_output(), "<1>");
}

/* Each library is loaded by itself, so each keeps the runtime that it was built for. */
TEST(a_team_of_either_runtime_may_start_teams_of_the_other)
{
    NEEDS_PLAIN_BUILD();
    file_write("team.c", "int team(int (*inner)(void *)) {\n"
                         "    int sum = 0;\n"
                         "#pragma omp parallel num_threads(3) reduction(+ : sum)\n"
                         "    sum += inner ? inner(0) : 1;\n"
                         "    return sum;\n"
                         "}\n");
    file_write("main.c",
               "#include <dlfcn.h>\n"
               "int main(void) {\n"
               "    int (*gnu)(void *) = dlsym(dlopen(\"./gnu.so\", RTLD_NOW), \"team\");\n"
               "    int (*llvm)(void *) = dlsym(dlopen(\"./llvm.so\", RTLD_NOW), \"team\");\n"
               "    for (int round = 0; round < 300; round++)\n"
               "        if (gnu(llvm) != 9 || llvm(gnu) != 9) return 1;\n"
               "}\n");
    CHECK_SHELL(0, "gcc main.c -o main && gcc -fopenmp -shared -fPIC team.c -o gnu.so &&"
                   " clang -fopenmp=libomp -shared -fPIC team.c -o llvm.so");
    const struct daemon daemon = daemon_start(.workers = 2);
    for (unsigned workers = 1; workers <= 2; workers++) {
        CHECK_SHELL(0, WSRUN "--verbose --max-workers %u ./main", workers);
        CHECK_HAS(shell_output(), ADOPTED);
        CHECK_HAS(shell_output(), "it found GCC's OpenMP");
        CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 1);
    }
    daemon_stop(&daemon);
}

/* These two wait as MKL does. Each member polls under a lock for its turn, the last first. */
#define FAKE_CORE                                                                                  \
    "int mkl_serv_trylock(int *lock) { return !__atomic_exchange_n(lock, 1, 5); }\n"               \
    "void take_turn(int number) {\n"                                                               \
    "    static int lock, turn = 3;\n"                                                             \
    "    for (int is_done = 0; !is_done;)\n"                                                       \
    "        if (mkl_serv_trylock(&lock))\n"                                                       \
    "            turn -= is_done = turn == number, __atomic_store_n(&lock, 0, 5);\n"               \
    "}\n"
#define FAKE_LAYER                                                                                 \
    "#include <omp.h>\n#include <time.h>\nvoid take_turn(int number);\n"                           \
    "int main(void) {\n"                                                                           \
    "#pragma omp parallel num_threads(4)\n"                                                        \
    "    {\n"                                                                                      \
    "        while (clock() < CLOCKS_PER_SEC / 5) continue;\n"                                     \
    "        take_turn(omp_get_thread_num());\n"                                                   \
    "    }\n"                                                                                      \
    "}\n"

TEST(members_that_compute_and_poll_as_mkls_do_stay_on_their_seat)
{
    NEEDS_PLAIN_BUILD();
    file_write("core.c", FAKE_CORE);
    file_write("layer.c", FAKE_LAYER);
    CHECK_SHELL(0,
                "gcc -shared -fPIC core.c -o libmkl_core.so && clang -fopenmp=libomp -shared -fPIC"
                " layer.c -L. -lmkl_core -Wl,-rpath,$PWD -o libmkl_intel_thread.so &&"
                " gcc -L. -lmkl_intel_thread -Wl,-rpath,$PWD -o main");
    CHECK_SHELL(0, WSRUN "--verbose --max-workers 1 ./main");
    CHECK_EQ(count_occurrences(shell_output(), "it found MKL"), 2);
    CHECK_EQ(count_occurrences(shell_output(), "plain threads"), 0);
    CHECK_SHELL(0, "WSD_ADOPT=llvm " WSRUN "--verbose --max-workers 1 ./main");
    CHECK_EQ(count_occurrences(shell_output(), "plain threads"), 1);
}
