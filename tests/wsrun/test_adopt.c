/* Which runtimes are adopted, and LLVM's OpenMP and OpenBLAS as C programs use them. */
#include "tests/support/busy.h"
#include "tests/support/wsrun.h"

#define ADOPTED     "it found LLVM's OpenMP in libomp.so.5, and adopts its threads"
#define ON_THE_POOL "its teams run on the pool"
#define LLVM_CASES  "./cases "

static void build_cases(void)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, "clang -fopenmp=libomp -O1 -w -D_GNU_SOURCE -I" TOP_SRCDIR " " TOP_SRCDIR
                   "/tests/wsrun/programs/*.c -lm -o cases");
}

/* With no workers there is no daemon. */
static void run_every_case(unsigned workers, const char *variables)
{
    const struct daemon daemon = workers ? daemon_start(.workers = workers) : (struct daemon){ 0 };
    CHECK_SHELL(0, LLVM_CASES);
    char *names = test_format("%s", shell_output());
    CHECK(count_occurrences(names, "\n") > 30);
    for (char *name; *(name = strsep(&names, "\n"));)
        if (shell("%s " WSRUN LLVM_CASES "%s", variables, name) != 0)
            test_fail(__FILE__, __LINE__, "%s: %s", name, shell_output());
    if (workers)
        daemon_stop(&daemon);
}

TEST(every_case_from_clang)
{
    build_cases();
    run_every_case(1, "");
    run_every_case(2, "");
}
