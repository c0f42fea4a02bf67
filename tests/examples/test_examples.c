/* The example programs, checked against gzip and against each other. */
#include <png.h>
#include <signal.h>

#include "tests/support/daemon.h"
#include "tests/support/visit.h"
#include "tests/support/wsrun.h"

#define WSGZIP   BUILT("examples/wsgzip/wsgzip")
#define WSFREQ   BUILT("examples/wsfreq/wsfreq")
#define ANAGRAMS BUILT("examples/anagrams/anagrams")
#define CG       BUILT("examples/cg/cg")
#define HEAT     BUILT("examples/heat/heat")

static struct daemon start(void)
{
    test_setenv("WSD_MODULE_DIR", BUILT("modules/.libs"));
    const struct daemon daemon = daemon_start(.workers = 2);
    test_setenv("WSD_SOCKET", daemon.socket);
    return daemon;
}

TEST(gzip_reads_back_what_wsgzip_wrote)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, "mkdir in; cd in; : >empty; echo >one; seq 1500000 >'name with spaces';"
                   "cp " WSD " ./-program; head -c 3000000 /dev/urandom >noise; chmod 640 noise;"
                   "for n in 131071 131072 131073; do head -c $n name* >$n; done;"
                   "files=(*); " WSGZIP " -- \"${files[@]}\";"
                   "for f in \"${files[@]}\"; do gzip -dc <\"$f.gz\" | cmp - \"./$f\"; done;"
                   "[ $(ls -A | wc -l) = 16 ]; [ $(stat -c %%a noise.gz) = 640 ]");
    /* Blocks cost next to nothing in size. */
    CHECK(SHELL_NUMBER("wc -c <in/name*.gz") <
          SHELL_NUMBER("gzip <in/name*spaces | wc -c") * 101 / 100);
    CHECK_SHELL(0,
                "cd in; " WSGZIP " -c1 noise empty 131073 | gzip -d | cmp - <(cat noise 131073)");
    daemon_stop(&daemon);
}

TEST(wsgzip_loses_nothing_and_goes_on_after_a_failure)
{
    const struct daemon daemon = start();
    CHECK_SHELL(1, "echo new >a; echo old >a.gz; echo b >b; mkfifo pipe; " WSGZIP
                   " a $'no\\e' . pipe b");
    CHECK_HAS(shell_output(), "a: its .gz file exists");
    CHECK_HAS(shell_output(), "no?: No such file");
    CHECK_EQ(count_occurrences(shell_output(), "not a regular file"), 2);
    CHECK_SHELL(0, "grep -q old a.gz; gzip -t b.gz; " WSGZIP " -f a; gzip -dc a.gz | cmp - a");

    CHECK_SHELL(1, WSGZIP " -c a >/dev/full");
    CHECK_HAS(shell_output(), "No space left on device");
    daemon_stop(&daemon);
    CHECK_SHELL(1, WSGZIP " -f a");
    CHECK_HAS(shell_output(), "cannot connect");
}

TEST(wsgzip_leaves_no_part_of_a_file_on_a_full_disk)
{
    if (shell("mkdir disk; unshare -rm mount -t tmpfs none disk") != 0)
        test_skip("this user cannot mount a small disk");
    const struct daemon daemon = start();
    file_write("fill.sh",
               "mount -t tmpfs -o size=3m none disk; cd disk; echo old >a.gz;"
               "head -c 2000000 /dev/urandom >a; " WSGZIP " -f a || { ls -A; cat a.gz; }");
    CHECK_SHELL(0, "unshare -rm bash -e fill.sh");
    CHECK_HAS(shell_output(), "a: No space left on device\na\na.gz\nold\n");
    CHECK(!strstr(shell_output(), ".wsgzip-"));
    daemon_stop(&daemon);
}

TEST(wsgzip_streams_and_keeps_up_with_a_pipe_that_pauses)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, "seq 500000 | " WSGZIP " | gzip -d | cmp - <(seq 500000); : | " WSGZIP
                   " - | gzip -t");
    /* The writer goes on only once its first line can be read from the unfinished output. */
    CHECK_SHELL(
        0,
        ": >out.gz; { echo one; until [ \"$(gzip -dc out.gz 2>/dev/null)\" = one ]; do sleep 0.01;"
        " done; echo two; } | " WSGZIP " >out.gz; [ \"$(gzip -dc out.gz)\" = $'one\\ntwo' ]");

    CHECK_SHELL(0, "truncate -s 4M zeros; script -qec '" WSGZIP " zeros' /dev/null </dev/null");
    CHECK_HAS(shell_output(), "\r2 MiB, 50%");
    CHECK_SHELL(0, WSGZIP " -f zeros");
    CHECK(!*shell_output());
    daemon_stop(&daemon);
}

TEST(wsfreq_agrees_with_sort_and_uniq)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, "cat " SOURCE("docs") "/*.md " SOURCE(
                       "tests") "/daemon/*.c >a; : >empty; head -c 400000 /dev/urandom >b;"
                                "{ head -c 700000 /dev/zero | tr '\\0' x; printf ' no\\tnewline'; "
                                "} >c; export LC_ALL=C;"
                                "model() { for f; do cat $f; echo; done | tr -s ' \\t-\\r' '\\n' | "
                                "sed '/^$/d' | sort | uniq -c; };" WSFREQ
                                " c a empty b a | cmp - <(model c a b a); " WSFREQ
                                " <a | cmp - <(model a)");
    CHECK_SHELL(1, WSFREQ " a missing");
    CHECK_HAS(shell_output(), "missing: No such file");
    CHECK_SHELL(1, WSFREQ " .");
    daemon_stop(&daemon);
}

TEST(cg_finds_the_known_solution_and_can_repeat_its_bits)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, CG " -n 90");
    CHECK(strtod(shell_output(), NULL) < 1e-6 && strstr(shell_output(), "largest error"));
    CHECK_SHELL(0, CG " -d -n 90 | cmp - <(WSD_MODE=inline " CG " -d -n 90)");
    daemon_stop(&daemon);
}

TEST(actors_get_every_receipt_in_bounded_memory)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, BUILT("examples/actors/actors") " %s", test_is_quick() ? "1000" : "");
    CHECK_HAS(shell_output(), test_is_quick() ? "200000 receipts" : "20000000 receipts");
    CHECK(test_is_quick() ||
          SHELL_NUMBER("grep VmHWM /proc/%d/status | tr -dc 0-9", daemon.pid) < 20000);
    daemon_stop(&daemon);
}

/* For 0 to n - 1, the variance is (n^2 - 1) / 12, and the score tends to the root of 3. */
TEST(graph_prints_the_closed_forms)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, BUILT("examples/graph/graph") " | sort");
    CHECK_HAS(shell_output(),
              "max_f64 1000000.000\nmean 500000.000\nscore 1.732\nsum_f64 500000500000.000\n");
    const double variance = strtod(strstr(shell_output(), "variance") + 8, NULL);
    CHECK(variance > 83333500000 - 10 && variance < 83333500000 + 10);
    daemon_stop(&daemon);
}

TEST(the_python_client_needs_only_the_protocol)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0,
                "protoc -I%s --python_out=. wsd.proto; PYTHONPATH=. /usr/bin/python3 %s socket %s",
                SOURCE("proto"), SOURCE("examples/python/client.py"),
                BUILT("examples/wsfreq/.libs/words.so"));
    CHECK_HAS(shell_output(), "sorted: -4 2 6 9 15 30\nthe lowest three add up to 4\n"
                              "words: be=2 not=1 or=1 to=2 be=1 quick=1\n");
    daemon_stop(&daemon);
}

TEST(ctrl_c_ends_a_loop_that_python_runs_through_ctypes)
{
    if (test_has_sanitizer())
        test_leave_out();
    const struct daemon daemon = start();
    CHECK_SHELL(0, "cc -O2 -shared -fPIC " INCLUDE_HEADERS " %s -o primes.so",
                SOURCE("examples/python/primes.c"));
    const char *python = "env --default-signal LD_LIBRARY_PATH=" LIBRARY_FOLDER
                         " /usr/bin/python3 " SOURCE("examples/python/primes.py") " ./primes.so";
    CHECK_EQ(SHELL_NUMBER("%s 100000", python), 9592);
    const pid_t pid = start_shell(test_format("%s 1000000000000 >output", python));
    CHECK_SOON(shell(WSCTL " jobs | grep -q running") == 0);
    kill(pid, SIGINT);
    CHECK_EQ(process_wait(pid), 0);
    CHECK_HAS(file_read("output"), "Interrupted. The primes below 1000 are 168\n");
    daemon_stop(&daemon);
}

TEST(heat_draws_a_plate_that_is_warm_at_its_heaters)
{
    enum {
        SIZE = 40
    };
    const struct daemon daemon = start();
    CHECK_SHELL(0, HEAT " -n %d -s 500 plate.png", SIZE);
    png_image image = { .version = PNG_IMAGE_VERSION };
    png_byte pixels[SIZE][SIZE];
    CHECK(png_image_begin_read_from_file(&image, "plate.png"));
    CHECK(image.width == SIZE && image.height == SIZE);
    image.format = PNG_FORMAT_GRAY;
    CHECK(png_image_finish_read(&image, NULL, pixels, 0, NULL));
    CHECK(pixels[SIZE - 1][SIZE / 2] == 255 && pixels[0][SIZE / 2] == 0);
    CHECK(pixels[SIZE - 3][SIZE / 2] > pixels[SIZE / 2][SIZE / 2] &&
          pixels[SIZE / 2][SIZE / 2] > 0);

    CHECK_SHELL(1, HEAT " -s 1 /dev/full");
    CHECK_HAS(shell_output(), "No space left on device");
    CHECK_SHELL(2, HEAT " -n 2 plate.png");
    daemon_stop(&daemon);
}

TEST(heat_draws_the_same_picture_on_openmp)
{
    if (access(HEAT "-openmp", X_OK) != 0)
        test_skip("it was built without OpenMP");
    const struct daemon daemon = start();
    CHECK_SHELL(0, HEAT " -s 301 a.png; " HEAT "-openmp -s 301 b.png; cmp a.png b.png");
    daemon_stop(&daemon);
}

TEST(anagrams_prints_each_set_once_and_in_order)
{
    const struct daemon daemon = start();
    CHECK_SHELL(0, "echo 'tea Silent one eat listen\r tea one ate' | %s; %s </dev/null", ANAGRAMS,
                ANAGRAMS);
    CHECK(strcmp(shell_output(), "ate eat tea\nSilent listen\n") == 0);
    /* Five digits can be chosen in 2002 ways, of which 10 have only one order. */
    CHECK(SHELL_NUMBER("seq -w 0 99999 | %s | tee sets | wc -l", ANAGRAMS) == 1992);
    CHECK_SHELL(0, "LC_ALL=C sort -c sets; [ $(wc -w <sets) = 99990 ]");
    CHECK_SHELL(1, "echo on no | %s >/dev/full", ANAGRAMS);
    CHECK_HAS(shell_output(), "No space left on device");
    CHECK_SHELL(1, "%s <.", ANAGRAMS);
    CHECK_SHELL(1, "echo on no | WSD_PRIORITY=high %s", ANAGRAMS);
    CHECK_HAS(shell_output(), "WSD_PRIORITY");
    daemon_stop(&daemon);
}

TEST(the_manual_shows_the_examples_as_they_are)
{
    CHECK(strstr(file_read(SOURCE("README.md")), file_read(SOURCE("examples/lambda/main.cpp"))));
    const char *guide = file_read(SOURCE("docs/module-guide.md"));
    CHECK(strstr(guide, file_read(SOURCE("examples/scale/scale.c"))));
    CHECK(strstr(guide, file_read(SOURCE("examples/scale/main.c"))));
}

TEST(the_scale_example_runs_as_c_and_as_cxx)
{
    const struct daemon daemon = start();
    const char *compilers[] = { TEST_CC " -std=c11", TEST_CXX " -std=c++20 -xc++" };
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        CHECK_SHELL(0,
                    "top=%s lib=%s; compile() { %s -Wall -Wextra -Wpedantic -Werror"
                    " -I$top/proto/include -I$top/libclient/include \"$@\"; };"
                    "compile -shared -fPIC $top/examples/scale/scale.c -o scale.so;"
                    "compile $top/examples/scale/main.c -L$lib -Wl,-rpath,$lib -lwsclient;"
                    "cd /; $OLDPWD/a.out; WSD_MODE=offload $OLDPWD/a.out",
                    SOURCE(""), BUILT("libclient/.libs"), compilers[i]);
        CHECK(strcmp(shell_output(), "1999998\n1999998\n") == 0);
    }
    daemon_stop(&daemon);
}

TEST(the_library_exports_exactly_what_its_header_declares)
{
    CHECK_SHELL(
        0,
        "diff <(nm -D --defined-only %s | sed -n 's/.* [^A] //; s/@@WSCLIENT_[0-9]*$//p' | sort)"
        " <(sed -n 's/^[a-z][a-z_ ]* \\*\\?\\(ws_[a-z0-9_]*\\)[(;].*/\\1/p' %s |"
        " grep -vxE 'ws_(client|future|group|callback_id|range_of|range_with_)' | sort)",
        BUILT("libclient/.libs/libwsclient.so"), SOURCE("libclient/include/ws/client.h"));
}
