/* Running the OpenMP programs of tests/wsrun/programs under the launcher of the build tree. */
#pragma once

#include "tests/support/daemon.h"

#define RUNTIME BUILT("wsrun/.libs/libgomp.so.1")
#define CASES   BUILT("tests/wsrun/programs/cases")

/* The launcher, for a shell. The daemon is the one at "socket" in the test's folder, if any. */
#define WSRUN "env WSD_OPENMP_LIBRARY=" RUNTIME " " BUILT("wsrun/wsrun") " --socket socket "

/* Skips a test of the runtime if the programs were built for another. */
#ifdef __clang__
#define NEEDS_GCC() test_skip("clang's programs do not use libgomp")
#else
#define NEEDS_GCC() (void)0
#endif

/* For a test of fibers, or one that preloads the runtime into programs that it did not build. */
#define NEEDS_PLAIN_BUILD()                                                                        \
    NEEDS_GCC();                                                                                   \
    if (test_has_sanitizer())                                                                      \
    test_leave_out()

/* Starts a shell's command, and returns the process that it becomes. */
static inline pid_t start_shell(const char *command)
{
    const char *line = test_format("exec %s", command);
    const pid_t pid = process_fork();
    if (pid == 0)
        _exit(execl("/bin/sh", "sh", "-c", line, NULL));
    return pid;
}

/* Returns the folder of one of Debian's builds of OpenBLAS: "pthread" or "openmp". */
static inline const char *openblas_folder(const char *build)
{
    CHECK_SHELL(0, "printf %%s /usr/lib/$(gcc -print-multiarch)/openblas-%s", build);
    return test_format("%s", shell_output());
}

/* Waits until none of the process's threads has run for a while. */
static inline void await_sleep(pid_t pid)
{
    CHECK_SOON(shell("count() { cat /proc/%d/task/*/status | grep -E 'ctxt|^State'; };"
                     " a=$(count); sleep 0.3; [ \"$a\" = \"$(count)\" ]",
                     pid) == 0);
}
