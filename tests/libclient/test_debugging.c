/* WSD_MODE=inline: gdb and ASan find a bug that was planted in the module guide's first module. */
#include "tests/support/visit.h"

/* The loop runs one index too far. */
static void build_with_bug(const char *flags, const char *extra_edit)
{
    if (shell("grep -qE '__[at]san_init' " WSD) == 0)
        test_skip("the library has a sanitizer itself");
    test_setenv("WSD_MODE", "inline");
    test_setenv("WSD_SOCKET", "no-daemon-is-needed");
    CHECK_SHELL(0, "cp %s/*.c . && sed -i 's/i < end/i <= end/; %s' scale.c",
                SOURCE("examples/scale"), extra_edit);
    CHECK_SHELL(0, "gcc -g %s %s -shared -fPIC scale.c -o scale.so", flags, INCLUDE_HEADERS);
    CHECK_SHELL(0, "gcc -g %s %s main.c %s", flags, INCLUDE_HEADERS, LINK_LIBRARY);
}

TEST(gdb_stops_at_the_line_that_runs_past_a_buffer)
{
    build_with_bug("", "");
    CHECK_SHELL(0, "gdb -nx -batch -ex run -ex 'print i' -ex backtrace ./a.out || true");
    if (strstr(shell_output(), "ptrace"))
        test_skip("this machine forbids debuggers");
    CHECK_HAS(shell_output(), "SIGSEGV");
    CHECK_HAS(shell_output(), "x[i] *= factor;");
    CHECK_HAS(shell_output(), "$1 = 1000000");
    CHECK_HAS(shell_output(), "in main ()");
}

TEST(asan_names_the_line_that_reads_past_the_arguments)
{
    build_with_bug("-fsanitize=address",
                   "s/\\*(const float \\*)ws_args(task)/((const float *)ws_args(task))[1]/");
    CHECK_SHELL(1, "./a.out");
    CHECK_HAS(shell_output(), "heap-buffer-overflow");
    CHECK_HAS(shell_output(), "scale.c:5");
}
