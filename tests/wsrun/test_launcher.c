/* wsrun's command line, and the commands that cannot join the pool. */
#include <signal.h>

#include "tests/support/wsrun.h"

#define HELLO "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n"

TEST(the_command_keeps_its_pid_arguments_and_status)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, "sh -c 'exec " WSRUN "test $$ = $$'");
    CHECK_SHELL(0, "sh -c 'exec " WSRUN "sh -c \"test \\$\\$ = $$\"'");
    CHECK_SHELL(7, WSRUN "sh -c 'exit 7'");
    CHECK_SHELL(128 + SIGTERM, WSRUN "sh -c 'kill $$'");
    CHECK_SHELL(0, WSRUN "printf '<%%s>' --verbose '' --help");
    CHECK_HAS(shell_output(), "<--verbose><><--help>");
}

TEST(a_command_that_cannot_run_has_the_shells_status)
{
    CHECK_SHELL(127, WSRUN "no-such-command");
    CHECK_HAS(shell_output(), "cannot run no-such-command: No such file");
    file_write("text", "words");
    CHECK_SHELL(126, WSRUN "./text");
    CHECK_SHELL(126, WSRUN "/");
    CHECK_SHELL(126, "mkfifo pipe && " WSRUN "./pipe");
}

TEST(bad_options_are_refused_by_name)
{
    static const char *const bad[][2] = {
        { "--priority high true", "--priority takes urgent, normal or batch, not 'high'" },
        { "--max-workers 0 true", "--max-workers takes a whole number above 0" },
        { "--max-workers=2x true", "not '2x'" },
        { "--socket '' true", "the path is empty" },
        { "--fast true", "'--fast' is no option" },
        { "--priority", "lacks its value" },
        { "--env true", "--env runs nothing" },
        { "", "Usage: wsrun" },
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_SHELL(125, WSRUN "%s", bad[i][0]);
        CHECK_HAS(shell_output(), bad[i][1]);
    }
    CHECK_SHELL(125, "WSD_PRIORITY=low " WSRUN "true");
    CHECK_HAS(shell_output(), "WSD_PRIORITY takes");
}

TEST(other_preloads_are_kept_and_a_second_wsrun_adds_nothing)
{
    NEEDS_PLAIN_BUILD();
    CHECK_SHELL(0, "LD_PRELOAD='libm.so.6 libz.so.1' " WSRUN "--priority urgent " WSRUN "env");
    CHECK_HAS(shell_output(), "LD_PRELOAD=" RUNTIME ":libm.so.6 libz.so.1\n");
    CHECK_HAS(shell_output(), "WSD_PRIORITY=urgent\n");
}

TEST(only_batch_programs_are_made_nicer)
{
    NEEDS_PLAIN_BUILD();
    CHECK_EQ(SHELL_NUMBER(WSRUN "--priority batch nice"), 19);
    const long long usual = SHELL_NUMBER("nice");
    CHECK_EQ(SHELL_NUMBER(WSRUN "nice"), usual);
    CHECK_EQ(SHELL_NUMBER(WSRUN "--priority urgent nice"), usual);
}

TEST(the_printed_environment_works_in_a_shell)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    CHECK_SHELL(0, WSRUN
                "--verbose --max-workers 1 --env >file && set -a && . ./file && cd / && " CASES
                " affinity");
    CHECK_HAS(shell_output(), "run on the pool, on up to 1 seats");
    CHECK_SHELL(0,
                WSRUN "--socket '/a \"b\" $c' --env >file && . ./file && echo \"<$WSD_SOCKET>\"");
    CHECK_HAS(shell_output(), "</a \"b\" $c>");
    daemon_stop(&daemon);
}

TEST(only_a_process_that_runs_a_region_connects)
{
    NEEDS_PLAIN_BUILD();
    const struct daemon daemon = daemon_start(.workers = 2);
    file_write("script", "#!/bin/sh\nls /proc/$$/task /proc/$$/fd/ -l\n" CASES " affinity\n");
    CHECK_SHELL(0, "chmod +x script && " WSRUN "--verbose ./script");
    CHECK_EQ(count_occurrences(shell_output(), "run on the pool"), 1);
    CHECK_HAS(shell_output(), "wsrun: cases: its teams run on the pool");
    CHECK_EQ(count_occurrences(shell_output(), "socket:"), 0);
    daemon_stop(&daemon);
}

static void stop_started_daemon(void *unused)
{
    (void)unused;
    shell("kill $(" WSCTL " --socket wsd/socket status --json | jq .pid)");
}

TEST(twenty_commands_at_once_start_one_daemon)
{
    NEEDS_PLAIN_BUILD();
    if (access("/run/wsd/socket", F_OK) == 0)
        test_skip("this machine has a system daemon");
    test_setenv("XDG_RUNTIME_DIR", test_folder());
    test_setenv("WSD_PROGRAM", WSD);
    test_setenv("WSD_SOCKET", NULL);
    test_defer(stop_started_daemon, NULL);
    CHECK_SHELL(0, "seq 20 | sed 's/.*/affinity/' | WSD_OPENMP_LIBRARY=" RUNTIME
                   " WSD_PRIORITY=batch xargs -n 1 -P 20 " BUILT("wsrun/wsrun") " " CASES);
    CHECK_EQ(count_occurrences(shell_output(), " CPUs\n"), 20);
    CHECK_SOON(shell("[ $(grep -lsz '^XDG_RUNTIME_DIR=%s$' $(grep -lsx wsd /proc/*/comm |"
                     " sed s/comm$/environ/) /dev/null | wc -l) = 1 ]",
                     test_folder()) == 0);
}

TEST(a_program_that_cannot_join_runs_and_is_told_why)
{
    NEEDS_PLAIN_BUILD();
    file_write("hello.c", HELLO);
    CHECK_SHELL(0, "gcc -static hello.c -o static && " WSRUN "--verbose ./static");
    CHECK_HAS(shell_output(), "./static is linked statically, and runs outside the pool\nhello");
    CHECK_SHELL(0, WSRUN "./static");
    CHECK(strcmp(shell_output(), "hello\n") == 0);

#ifdef __x86_64__
    /* Whether the kernel can run this program does not matter. */
    file_write("narrow.s", ".globl _start\n_start: movl $1, %eax; xorl %ebx, %ebx; int $128\n");
    shell("gcc -m32 -nostdlib narrow.s -o narrow && " WSRUN "--verbose ./narrow");
    CHECK_HAS(shell_output(), "is built for another processor or word size");
    CHECK_EQ(count_occurrences(shell_output(), "ld.so"), 0);
#endif
    if (geteuid() != 0)
        return;
    CHECK_SHELL(0, "gcc hello.c -o setuid && chown 1000 setuid && chmod u+s setuid && " WSRUN
                   "--verbose ./setuid");
    CHECK_HAS(shell_output(), "is setuid or setgid");
    CHECK_HAS(shell_output(), "hello");
}

static void check_completion(const char *words, const char *expected)
{
    CHECK_SHELL(
        0,
        "bash -c '. " SOURCE("wsrun/completion/wsrun") "; COMP_WORDS=(wsrun %s);"
                                                       " COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
                                                       "_wsrun; echo \"<${COMPREPLY[*]}>\"'",
        words);
    CHECK_HAS(shell_output(), expected);
}

TEST(completion_offers_options_values_and_commands)
{
    check_completion("--m", "<--max-workers>");
    check_completion("--verbose --priority b", "<batch>");
    check_completion("--priority = u", "<urgent>");
    check_completion("--priority batch compge", "<compgen>");
    check_completion("ls --m", "<>");
}
