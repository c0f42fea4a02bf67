/* gdb, ASan, perf and core files see into a module, although it is loaded from a copy. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include "tests/support/daemon.h"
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

TEST(a_core_file_names_the_line_after_the_program_and_its_module_have_gone)
{
    build_with_bug("", "");
    CHECK_SHELL(0, "gdb -nx -batch -ex run -ex 'generate-core-file dump' ./a.out || true");
    if (strstr(shell_output(), "ptrace"))
        test_skip("this machine forbids debuggers");
    CHECK_SHELL(0, "rm scale.so && gdb -nx -batch -ex backtrace ./a.out dump");
    CHECK_HAS(shell_output(), " scale (task=");
    CHECK_HAS(shell_output(), "at scale.c:8");
}

TEST(perf_names_a_function_that_ran_in_the_daemon)
{
    if (test_has_sanitizer())
        test_leave_out();
    if (shell("perf record -N -e cpu-clock -o trial true") != 0)
        test_skip("perf cannot run here");
    compile_c("m.so", "-O1",
              "__attribute__((noipa)) static int hot_function(void) {\n"
              "    for (volatile int i = 0; i < 100000000; i++) ;\n"
              "    return 1; }\n" RESULT_IS("hot_function()"));
    const struct daemon daemon =
        daemon_start(.workers = 1, .launcher = "perf record -q -N -e cpu-clock -o samples --");
    CHECK_EQ(visit(daemon.socket, "./m.so", "f"), 1);
    kill((pid_t)daemon_status(daemon.socket)->pid, SIGTERM);
    CHECK_EQ(process_wait(daemon.pid), 0);
    CHECK_SHELL(0, "rm m.so && perf report --stdio -i samples --sort symbol");
    CHECK_HAS(shell_output(), "hot_function");
}

TEST(old_copies_are_swept_but_not_loaded_ones_or_other_files)
{
    compile_c("m.so", "", RESULT_IS("1"));
    test_setenv("WSD_MODE", "inline");
    CHECK_SHELL(0, "mkdir .symbols && cd .symbols && touch -d 2000-01-01 notes wsd-loaded-m.so &&"
                   " touch -d 2001-01-01 wsd-{100000..100299}-m.so");
    CLEANUP(closep) const int fd = open(".symbols/wsd-loaded-m.so", O_RDONLY);
    CHECK_EQ(flock(fd, LOCK_SH), 0);
    CHECK_EQ(visit(NULL, "./m.so", "f"), 1);
    CHECK_SHELL(0, "test -e .symbols/notes -a -e .symbols/wsd-loaded-m.so");
    CHECK_EQ(SHELL_NUMBER("ls .symbols | wc -l"), 256 + 3);
}

TEST(a_module_loads_even_where_no_copy_can_be_kept_or_run)
{
    compile_c("m.so", "", RESULT_IS("1"));
    test_setenv("WSD_SYMBOL_DIR", "/dev/null");
    struct daemon daemon = daemon_start(.workers = 1);
    CHECK_EQ(visit(daemon.socket, "./m.so", "f"), 1);
    daemon_stop(&daemon);

    if (shell("mkdir noexec && unshare --mount true") != 0)
        return;
    daemon =
        daemon_start(.workers = 1,
                     .launcher = "unshare --mount sh -c 'mount -t tmpfs -o noexec none noexec &&"
                                 " WSD_SYMBOL_DIR=$PWD/noexec exec \"$0\" \"$@\"'");
    CHECK_EQ(visit(daemon.socket, "./m.so", "f"), 1);
    CHECK_EQ(SHELL_NUMBER("ls /proc/%d/root$PWD/noexec | wc -l", daemon.pid), 0);
    daemon_stop(&daemon);
}
