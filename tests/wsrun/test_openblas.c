/* OpenBLAS as C programs use it, in each of Debian's builds and under a wheel's names. */
#include "tests/support/busy.h"
#include "tests/support/wsrun.h"

#define ON_THE_POOL "its teams run on the pool"

/*
 * Sets the count of threads that it is given, if any, and checks some products. It prints the count
 * that the library then reports, and how many OpenMP regions the library has started.
 */
#define PROGRAM                                                                                    \
    "#include <dlfcn.h>\n#include <stdio.h>\n#include <stdlib.h>\n"                                \
    "enum { N = 300 };\n"                                                                          \
    "void cblas_dgemm(int, int, int, int, int, int, double, double *, int, double *, int,\n"       \
    "                 double, double *, int);\n"                                                   \
    "int openblas_get_num_threads(void);\n"                                                        \
    "void openblas_set_num_threads(int);\n"                                                        \
    "static double a[N * N], c[N * N];\n"                                                          \
    "static int regions;\n"                                                                        \
    "void GOMP_parallel(void *body, void *data, int size, int flags) {\n"                          \
    "    void (*next)(void *, void *, int, int) = dlsym(RTLD_NEXT, \"GOMP_parallel\");\n"          \
    "    regions++, next(body, data, size, flags);\n"                                              \
    "}\n"                                                                                          \
    "int main(int argc, char **argv) {\n"                                                          \
    "    if (argc > 1) openblas_set_num_threads(atoi(argv[1]));\n"                                 \
    "    for (int i = 0; i < N * N; i++) a[i] = i % N;\n"                                          \
    "    for (int round = 0; round < 20; round++) {\n"                                             \
    "        cblas_dgemm(101, 111, 111, N, N, N, round, a, N, a, N, 0, c, N);\n"                   \
    "        for (int i = 0; i < N * N; i++)\n"                                                    \
    "            if (c[i] != round * a[i] * (N * (N - 1) / 2)) return 1;\n"                        \
    "    }\n"                                                                                      \
    "    printf(\"<%d threads, %d regions>\", openblas_get_num_threads(), regions);\n"             \
    "}\n"

static void build_program(const char *flags)
{
    NEEDS_PLAIN_BUILD();
    NOT_WIDE();
    file_write("main.c", PROGRAM);
    CHECK_SHELL(0, "gcc -D_GNU_SOURCE -O1 -rdynamic main.c %s -o main", flags);
}

/* With one seat the library wakes no thread, so the process has no need to connect. */
static void check_fitting(const char *name)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, WSRUN "--verbose ./main 2");
    CHECK_HAS(shell_output(), test_format("OpenBLAS in %s, and adopts its threads", name));
    CHECK_HAS(shell_output(), ON_THE_POOL);
    CHECK_HAS(shell_output(), "<2 threads,");
    CHECK_SHELL(0, WSRUN "--verbose --max-workers 1 ./main 32");
    CHECK_HAS(shell_output(), "<32 threads,");
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 0);
    CHECK_SHELL(0, WSRUN "--verbose --max-workers 1 ./main");
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 0);
    CHECK_SHELL(0, "WSD_OPENBLAS_THREADS=fixed " WSRUN "--verbose --max-workers 1 ./main 3");
    CHECK_HAS(shell_output(), ON_THE_POOL);
    CHECK_SHELL(0, "WSD_ADOPT=llvm " WSRUN "--verbose ./main 3");
    CHECK_HAS(shell_output(), "<3 threads,");
    CHECK_EQ(count_occurrences(shell_output(), ON_THE_POOL), 0);
    daemon_stop(&daemon);
}

static const char *link_with(const char *build, const char *libraries)
{
    const char *folder = openblas_folder(build);
    return test_format("-L%s -Wl,-rpath,%s %s", folder, folder, libraries);
}

TEST(the_count_of_threads_fits_the_seats_and_reads_as_it_was_set)
{
    build_program(link_with("pthread", "-l:libopenblas.so.0"));
    check_fitting("libopenblas.so.0");
    build_program(link_with("pthread", "-l:libopenblas.so.0 -Wl,-z,now"));
    check_fitting("libopenblas.so.0");
    CHECK_SHELL(1, "WSD_OPENBLAS_THREADS=4 " WSRUN "./main");
    CHECK_HAS(shell_output(), "WSD_OPENBLAS_THREADS is '4'");
}

#define WHEEL "libscipy_openblas64_-0123abcd.so"

/* A wheel's copy has new names for its public functions, and may hide all others. */
TEST(a_copy_from_a_wheel_is_adopted)
{
    NEEDS_PLAIN_BUILD();
    static const char *const names[] = { "cblas_dgemm", "openblas_get_num_threads",
                                         "openblas_set_num_threads" };
    const char *aliases = "", *macros = "";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        aliases = test_format("%s -Wl,--defsym=scipy_%s64_=%s", aliases, names[i], names[i]);
        macros = test_format("%s -D%s=scipy_%s64_", macros, names[i], names[i]);
    }
    file_write("wheel.map", "{ global: scipy_*; local: *; };");
    CHECK_SHELL(0,
                "gcc -shared -Wl,-soname," WHEEL ",--version-script=wheel.map %s"
                " %s/libopenblas.a -lm -o " WHEEL,
                aliases, openblas_folder("pthread"));
    build_program(test_format("%s " WHEEL " -Wl,-rpath,$PWD", macros));
    check_fitting(WHEEL);
}

/* Debian's libblas.so.3 has the public functions again, and chooses the count by itself. */
TEST(the_build_for_openmp_starts_no_team_that_has_too_few_seats)
{
    static const char *const libraries[] = { "-l:libopenblas.so.0",
                                             "-l:libblas.so.3 -l:libopenblas.so.0" };
    const struct daemon daemon = daemon_start(.workers = 2);
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        build_program(link_with("openmp", libraries[i]));
        CHECK_SHELL(0, WSRUN "--verbose ./main 2");
        CHECK_HAS(shell_output(), ON_THE_POOL);
        CHECK_HAS(shell_output(), "<2 threads, 20 regions>");
        CHECK_SHELL(0, WSRUN "--max-workers 1 ./main 2");
        CHECK_HAS(shell_output(), "<2 threads, 0 regions>");
        CHECK_SHELL(0, WSRUN "--max-workers 2 ./main 32");
        CHECK_HAS(shell_output(), "<32 threads, 0 regions>");
        CHECK_SHELL(0, "WSD_OPENBLAS_THREADS=fixed " WSRUN "--max-workers 1 ./main 2");
        CHECK_HAS(shell_output(), "<2 threads, 20 regions>");
    }
    daemon_stop(&daemon);
}

TEST(a_library_that_only_has_the_name_is_left_alone)
{
    NEEDS_PLAIN_BUILD();
    file_write("other.c", "#include <pthread.h>\n"
                          "static void *work(void *result) { return result; }\n"
                          "int run(void) {\n"
                          "    pthread_t thread;\n"
                          "    void *result;\n"
                          "    pthread_create(&thread, 0, work, (void *)7);\n"
                          "    pthread_join(thread, &result);\n"
                          "    return (long)result;\n"
                          "}\n");
    file_write("main.c", "int run(void);\nint main(void) { return run(); }\n");
    CHECK_SHELL(0, "gcc -shared -fPIC other.c -o libopenblas.so &&"
                   " gcc main.c -L. -lopenblas -Wl,-rpath,$PWD -o main");
    CHECK_SHELL(7, WSRUN "--verbose ./main");
    CHECK_HAS(shell_output(), "OpenBLAS in libopenblas.so, and leaves it alone, since it does not");
}
