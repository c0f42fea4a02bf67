/* A team uses one runtime wholly, whichever runtimes the process has and whenever it loads them. */
#include "tests/support/wsrun.h"

#define ON_THE_POOL "no daemon lends it seats"

/* run() returns 6 if each of four members has its own number, as helper() finds it. */
#define REGION                                                                                     \
    "int helper(void);\n"                                                                          \
    "int run(void) {\n"                                                                            \
    "    int sum = 0;\n"                                                                           \
    "#pragma omp parallel num_threads(4) reduction(+ : sum)\n"                                     \
    "    sum += helper();\n"                                                                       \
    "    return sum;\n"                                                                            \
    "}\n"
#define HELPER "int omp_get_thread_num(void);\nint helper(void) { return omp_get_thread_num(); }\n"
#define MAIN   "#include <stdio.h>\nint run(void);\nint main(void) { printf(\"<%d>\\n\", run()); }\n"

/* Loads each library that it is given, in turn, and runs it. A "+" in front makes one global. */
#define LOADER                                                                                     \
    "#include <dlfcn.h>\n#include <sched.h>\n#include <stdio.h>\n"                                 \
    "int main(int argc, char **argv) {\n"                                                          \
    "    for (int i = 1; i < argc; i++) {\n"                                                       \
    "        const int global = *argv[i] == '+';\n"                                                \
    "        void *library = dlopen(argv[i] + global, RTLD_NOW | global * RTLD_GLOBAL);\n"         \
    "        if (!library) { puts(dlerror()); continue; }\n"                                       \
    "        int (*run)(void) = dlsym(library, \"run\");\n"                                        \
    "        if (run) printf(\"<%d>\", run()), fflush(stdout);\n"                                  \
    "    }\n"                                                                                      \
    "    cpu_set_t cpus;\n"                                                                        \
    "    sched_getaffinity(0, sizeof cpus, &cpus);\n"                                              \
    "    printf(\" %d CPUs\\n\", CPU_COUNT(&cpus));\n"                                             \
    "}\n"

#define SHARED "-shared -fPIC -Wl,-rpath,$PWD -Wl,-z,now,--no-as-needed "

static void prepare(void)
{
    NEEDS_PLAIN_BUILD();
    file_write("region.c", REGION);
    file_write("helper.c", HELPER);
    file_write("main.c", MAIN);
    file_write("loader.c", LOADER);
    CHECK_SHELL(0, "gcc -D_GNU_SOURCE loader.c -o loader && gcc -fopenmp -fPIC -c region.c helper.c"
                   " && gcc -fopenmp " SHARED "region.o helper.o -o plain.so");
}

/* `report` is what --verbose must say. The answer must not depend on wsrun. */
static void check_run(const char *command, const char *answer, const char *report)
{
    CHECK_SHELL(0, "%s", command);
    CHECK_HAS(shell_output(), answer);
    CHECK_SHELL(0, WSRUN "%s", command);
    CHECK_HAS(shell_output(), answer);
    CHECK_SHELL(0, WSRUN "--verbose %s", command);
    CHECK_HAS(shell_output(), report);
}

static void check_off_the_pool(const char *command, const char *answer, const char *report)
{
    check_run(command, answer, report);
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 0);
}

/* Makes a copy as a Python wheel has it. The new name is as long as the old. */
static void rename_libgomp(void)
{
    CHECK_SHELL(0, "sed 's/libgomp\\.so\\.1/libgomp-a.so/' $(gcc -print-file-name=libgomp.so.1)"
                   " >libgomp-a.so");
}

TEST(a_library_that_is_loaded_late_joins_the_pool)
{
    prepare();
    check_run("./loader ./plain.so", "<6>", ON_THE_POOL);
}

TEST(a_renamed_libgomp_is_replaced_and_pins_nothing)
{
    prepare();
    rename_libgomp();
    CHECK_SHELL(0, "gcc " SHARED "region.o helper.o libgomp-a.so -o wheel.so");
    check_run("./loader ./wheel.so ./plain.so", "<6><6>", ON_THE_POOL);
    const char *expected = test_format("<6> %lld CPUs", SHELL_NUMBER("env -i nproc"));
    CHECK_SHELL(0, "OMP_PROC_BIND=true " WSRUN "./loader ./wheel.so");
    CHECK_HAS(shell_output(), expected);
}

/* Makes a runtime from a later compiler. It runs a team's members in turn, and has a new entry. */
static void make_later_runtime(const char *name)
{
    file_write("later.c", "static int number;\n"
                          "int omp_get_thread_num(void) { return number; }\n"
                          "int GOMP_novelty(void) { return number; }\n"
                          "void GOMP_parallel(void (*body)(void *), void *data, int size) {\n"
                          "    for (number = 0; number < size; number++) body(data);\n"
                          "}\n");
    file_write("later.map", "OMP_1.0 { omp_*; }; GOMP_4.0 { GOMP_parallel; };"
                            " GOMP_99.0 { GOMP_novelty; };");
    file_write("novel.c", "int GOMP_novelty(void);\nint helper(void) { return GOMP_novelty(); }\n");
    CHECK_SHELL(0, "gcc " SHARED "later.c -Wl,--version-script=later.map,-soname=%s -o %s", name,
                name);
}

TEST(an_entry_that_is_unknown_takes_its_whole_team_elsewhere)
{
    prepare();
    make_later_runtime("libgomp-b.so");
    CHECK_SHELL(0, "gcc " SHARED "region.o novel.c libgomp-b.so -o novel.so");
    check_off_the_pool("./loader ./novel.so", "<6>", "it uses GOMP_novelty, so it runs on");
    check_run("./loader ./plain.so ./novel.so ./plain.so", "<6><6><6>", ON_THE_POOL);
}

TEST(a_program_that_needs_a_later_libgomp_gets_its_own)
{
    prepare();
    make_later_runtime("libgomp.so.1");
    CHECK_SHELL(0, "gcc main.c region.o novel.c libgomp.so.1 -Wl,-rpath,$PWD -o program");
    check_off_the_pool("./program", "<6>", "needs a later libgomp than wsrun knows");
}

#define OPENACC                                                                                    \
    "int omp_get_thread_num(void);\n"                                                              \
    "int helper(void) {\n"                                                                         \
    "    int sum = 0;\n"                                                                           \
    "#pragma acc parallel loop reduction(+ : sum)\n"                                               \
    "    for (int i = 0; i < 5; i++) sum += i;\n"                                                  \
    "    return sum - 10 + omp_get_thread_num();\n"                                                \
    "}\n"

TEST(openacc_and_offloading_run_on_the_real_libgomp)
{
    prepare();
    file_write("acc.c", OPENACC);
    CHECK_SHELL(0, "gcc -fopenmp -fopenacc -foffload=disable main.c region.c acc.c -o program");
    check_off_the_pool("./program", "<6>", "it uses GOACC_parallel");

    file_write("offload.c", "void GOMP_offload_register_ver(void);\n"
                            "void (*registers)(void) = GOMP_offload_register_ver;\n");
    CHECK_SHELL(0, "gcc -fopenmp main.c region.o helper.o offload.c -o program");
    check_off_the_pool("./program", "<6>", "it uses GOMP_offload_register_ver");
}

/* A plugin for a GPU needs libgomp.so.1 by that name, and has to get the one that loaded it. */
TEST(a_plugin_of_the_real_libgomp_can_call_it)
{
    prepare();
    file_write("acc.c", OPENACC);
    file_write("plugin.c", "void *GOMP_PLUGIN_malloc_cleared(long size);\n"
                           "int run(void) { return *(int *)GOMP_PLUGIN_malloc_cleared(4) + 9; }\n");
    CHECK_SHELL(0, "gcc -fopenmp -fopenacc -foffload=disable " SHARED "region.c acc.c -o acc.so &&"
                   " gcc " SHARED "plugin.c -lgomp -o plugin.so");
    check_off_the_pool("./loader ./acc.so ./plugin.so", "<6><9>", "it uses GOACC_parallel");
}

/* The late library's team calls into the earlier one, which has run on the pool before. */
TEST(earlier_libraries_move_with_a_late_one_that_needs_the_real_libgomp)
{
    prepare();
    file_write("late.c", "int acc_get_num_devices(int);\n"
                         "int devices(void) { return acc_get_num_devices(2); }\n");
    CHECK_SHELL(0, "gcc -fopenmp " SHARED "region.o late.c $PWD/plain.so -o late.so");
    check_run("./loader ./plain.so ./late.so ./plain.so", "<6><6><6>",
              "it uses acc_get_num_devices");
}

#define CLANG   "clang -fopenmp=libomp "
#define ADOPTED "libomp.so.5, and adopts its threads"

TEST(a_program_of_clang_keeps_its_runtime_even_for_code_of_gcc)
{
    prepare();
    CHECK_SHELL(0, CLANG "main.c region.c helper.c -o program");
    check_run("./program", "<6>", ADOPTED);
    CHECK_SHELL(0, "gcc -fopenmp " SHARED "helper.o -o helper.so && " CLANG
                   "main.c region.c -lomp5 $PWD/helper.so -o program");
    check_run("./program", "<6>", ADOPTED);
    CHECK_EQ(count_occurrences(shell_output(), "GCC's OpenMP"), 0);
}

TEST(two_runtimes_work_side_by_side)
{
    prepare();
    CHECK_SHELL(0, CLANG SHARED "region.c helper.c -o llvm.so");
    check_run("./loader ./plain.so ./llvm.so ./plain.so", "<6><6><6>", ON_THE_POOL);
}

/* MKL's threading layers are linked against no runtime, so their imports have no version. */
TEST(imports_with_no_version_go_to_the_runtime_that_is_there)
{
    prepare();
    CHECK_SHELL(0,
                CLANG "-fPIC -c region.c -o llvm.o && gcc " SHARED "llvm.o helper.o -o intel.so &&"
                      " gcc " SHARED "region.o helper.o -o gnu.so");
    check_run("./loader +libomp.so.5 ./intel.so", "<6>", ADOPTED);
    check_run("./loader +libgomp.so.1 ./gnu.so", "<6>", ON_THE_POOL);
}

/* OpenBLAS has such an import, and numpy loads it before a script gets to set anything. */
TEST(a_weak_import_does_not_make_the_runtime_read_its_variables)
{
    prepare();
    file_write("weak.c", "#include <stdlib.h>\n"
                         "__attribute__((weak)) int omp_in_parallel(void);\n"
                         "int (*query)(void) = omp_in_parallel;\n"
                         "int run(void) { return setenv(\"OMP_NUM_THREADS\", \"7\", 1); }\n");
    file_write("size.c", "int omp_get_max_threads(void);\n"
                         "int run(void) { return omp_get_max_threads(); }\n");
    CHECK_SHELL(0, "gcc " SHARED "weak.c -o weak.so && gcc -fopenmp " SHARED "size.c -o size.so");
    check_run("./loader ./weak.so ./size.so", "<0><7>", "it found GCC's OpenMP");
}

TEST(a_failed_dlopen_misleads_no_later_one)
{
    prepare();
    file_write("stub.c", "int omp_get_thread_num(void) { return 100; }\n");
    file_write("bad.c", "int missing(void);\nint run(void) { return missing(); }\n");
    CHECK_SHELL(0, "gcc " SHARED "stub.c -o stub.so && gcc " SHARED "bad.c -o bad.so");
    check_run("./loader ./stub.so ./bad.so ./plain.so", "<6>", ON_THE_POOL);
}

TEST(a_function_may_have_the_name_of_an_entry)
{
    prepare();
    file_write("own.c", "int acc_create(void) { return 42; }\n");
    file_write("user.c", "int acc_create(void);\nint run(void) { return acc_create(); }\n");
    CHECK_SHELL(0, "gcc " SHARED "own.c -o own.so && gcc " SHARED "user.c $PWD/own.so -o user.so");
    check_run("./loader ./user.so ./plain.so", "<42><6>", ON_THE_POOL);
}

TEST(a_constructor_may_run_a_region_and_wait_for_a_thread)
{
    prepare();
    file_write("early.c", "#include <pthread.h>\n#include <stdlib.h>\n"
                          "int run(void);\n"
                          "static void *spawn(void *unused) { return (void *)(long)system(0); }\n"
                          "__attribute__((constructor)) static void early(void) {\n"
                          "    pthread_t thread;\n"
                          "    pthread_create(&thread, 0, spawn, 0);\n"
                          "    pthread_join(thread, 0);\n"
                          "    if (run() != 6) abort();\n"
                          "}\n");
    CHECK_SHELL(0, "gcc -fopenmp " SHARED "early.c region.o helper.o -o early.so");
    check_run("./loader ./early.so", "<6>", ON_THE_POOL);
}

TEST(sanitized_programs_give_their_usual_answers)
{
    prepare();
    CHECK_SHELL(0, "gcc -fopenmp -fsanitize=address main.c region.c helper.c -o program");
    check_run("./program", "<6>", "plain threads, since it has a sanitizer");
    check_run("env ASAN_OPTIONS=detect_leaks=1 ./program", "<6>", ON_THE_POOL);
    CHECK_SHELL(0, "gcc -fopenmp -fsanitize=thread main.c region.c helper.c -o program");
    check_off_the_pool("env TSAN_OPTIONS=report_bugs=0 ./program", "<6>",
                       "it uses ThreadSanitizer");
}

#define LINKED "-fopenmp -L" BUILT("wsrun/.libs") " -Wl,-rpath," BUILT("wsrun/.libs") " "

TEST(a_program_or_a_library_may_link_the_runtime_itself)
{
    prepare();
    CHECK_SHELL(0, "gcc " LINKED "main.c region.o helper.o -o program && gcc " LINKED SHARED
                   "region.o helper.o -o linked.so && gcc main.c $PWD/linked.so -o indirect");
    CHECK_SHELL(
        0, "export WSD_SOCKET=socket WSD_VERBOSE=1; ./program; ./indirect; ./loader ./linked.so");
    CHECK_EQ(count_occurrences(shell_output(), "<6>"), 3);
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 3);
}

TEST(python_can_limit_the_runtime_and_fork_after_it)
{
    prepare();
    file_write("size.c", "int omp_get_num_threads(void);\n"
                         "int size(void) {\n"
                         "    int size;\n"
                         "#pragma omp parallel\n"
                         "    size = omp_get_num_threads();\n"
                         "    return size;\n"
                         "}\n");
    file_write("script.py", "import ctypes, multiprocessing, os, threadpoolctl\n"
                            "os.environ['OMP_NUM_THREADS'] = '5'\n"
                            "library = ctypes.CDLL('./size.so')\n"
                            "def size(_=None): return library.size()\n"
                            "with threadpoolctl.threadpool_limits(1): limited = size()\n"
                            "usual = size()\n"
                            "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
                            "    print(limited, usual, pool.map(size, range(3)))\n");
    CHECK_SHELL(0,
                "gcc -fopenmp " SHARED "size.c -o size.so && " WSRUN "/usr/bin/python3 script.py");
    CHECK_HAS(shell_output(), "1 5 [5, 5, 5]");
}

TEST(every_symbol_of_the_systems_libgomp_is_exported)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0,
                "list() { nm -D --defined-only --with-symbol-versions $1 | cut -d' ' -f3 | sort; };"
                " list $(gcc -print-file-name=libgomp.so.1) >theirs;"
                " list " RUNTIME " >ours; grep -c . theirs; comm -23 theirs ours");
    CHECK(strtol(shell_output(), NULL, 10) > 400);
    CHECK_EQ(count_occurrences(shell_output(), "\n"), 1);
}
