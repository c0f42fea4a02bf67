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
