/* The configuration file, as people type it; and reloading it while jobs run. */
#include <sched.h>
#include <signal.h>

#include "tests/support/raw.h"
#include "tests/support/trials.h"

#define RELOAD WSCTL " --socket socket reload"

static size_t workers_of(const struct daemon *daemon)
{
    return daemon_status(daemon->socket)->n_workers;
}

static void resize(const struct daemon *daemon, unsigned workers)
{
    file_write("conf", test_format("workers = %u\n", workers));
    CHECK_SHELL(0, RELOAD);
    CHECK_EQ(workers_of(daemon), workers);
}

TEST(a_file_as_people_type_it_reads_like_a_clean_one)
{
    NOT_WIDE();
    const char *const files[] = {
        "workers = 3\npin = no\nclient-mapped-bytes = 4G\n",
        "\xef\xbb\xbf# Ours\r\n[WSD]\r\nWorkers=3\r\nPIN = Off\r\nclient_mapped_bytes = "
        "4096MiB\r\n",
        "workers = 9\n\tworkers\t=\t3 # for now\n  pin: FALSE ; why\n  Client-Mapped-Bytes = \"4 "
        "gb\"",
        test_format("#%0500d\nworkers = '3'\npin = 0\nsmt = on\nclient-mapped-bytes = 4294967296",
                    0),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        file_write("conf", files[i]);
        const struct daemon daemon = daemon_start(.arguments = "--config conf");
        struct fixture f = fixture_join(&daemon);
        CHECK_EQ(workers_of(&daemon), 3);
        CHECK_HAS(daemon_status(daemon.socket)->unpinned, "'pin' is off");
        CHECK(!ws_alloc(f.client, (size_t)5 << 30));
        CHECK_HAS(ws_last_error(), "client-mapped-bytes = 4294967296");
        fixture_close(&f);
    }
}

TEST(a_mistake_is_one_line_that_names_the_file_the_line_and_the_key)
{
    const char *const cases[][2] = {
        { "\n\nwrokers = 2", "conf:3: 'wrokers' is not a setting" },
        { "pin = yes\r\nworkers = many\r\n", "conf:2: workers takes a whole number" },
        { "smt = maybe", "conf:1: smt takes yes or no, not 'maybe'" },
        { "user-job-bytes = 1.5G", "conf:1: user-job-bytes takes a size" },
        { "workers 4\nsmt = maybe", "conf:1: expected 'name = value'" },
        { "[pool]\nworkers = 2", "conf:2: 'workers' is in [pool]" },
        { "\033[2J = 1", "'\\x1b[2J' is not a setting" },
        { test_format("\nworkers = %0300d", 2), "conf:2: the line is over the limit" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        file_write("conf", cases[i][0]);
        CHECK_SHELL(1, WSD " --socket socket --config conf");
        CHECK_HAS(shell_output(), cases[i][1]);
        CHECK(count_occurrences(shell_output(), "\n") == 1 && access("socket", F_OK) < 0);
    }
    CHECK_SHELL(1, "echo workers=2 | iconv -t UTF-16 >conf && " WSD " --check --config conf");
    CHECK_HAS(shell_output(), "save it as UTF-8");
    CHECK_SHELL(1, WSD " --check --config /dev/zero");
    CHECK_HAS(shell_output(), "over the limit");
    CHECK_SHELL(1, WSD " --check --config missing");
    CHECK_HAS(shell_output(), "missing: No such file");
    CHECK_SHELL(1, WSD " --socket missing/socket");
    CHECK_HAS(shell_output(), "make the folder");
}

TEST(the_sample_and_the_manual_have_only_real_settings_and_the_manual_has_all)
{
    CHECK_SHELL(
        0, "sed -n 's/^#\\([[a-z]\\)/\\1/p' " SOURCE("systemd/wsd.conf") " >conf && test -s conf");
    CHECK_SHELL(0, WSD " --check --config conf");
    CHECK_SHELL(0, "tr -d '\\\\' <" SOURCE(
                       "docs/man/wsd.conf.5") " | grep ^.BR | grep -oE '[a-z-]+ \" =[^,\"]*' "
                                              "| tr -d '\"' >conf");
    CHECK_SHELL(0, WSD " --check --config conf");
    CHECK_EQ(count_occurrences(file_read("conf"), "\n"),
             SHELL_NUMBER("grep -cE '^    (\\{ \"|LIMIT)' " SOURCE("daemon/config/settings.c")));
}

TEST(the_users_file_is_found_and_options_override_it)
{
    NOT_WIDE();
    CHECK_SHELL(0, "mkdir -p .config/wsd && echo 'workers = 3' >.config/wsd/wsd.conf");
    test_setenv("XDG_CONFIG_HOME", NULL);
    test_setenv("HOME", test_folder());
    struct daemon daemon = daemon_start(0);
    CHECK_EQ(workers_of(&daemon), 3);
    daemon_stop(&daemon);
    daemon = daemon_start(.workers = 5);
    CHECK_SHELL(0, RELOAD);
    CHECK_EQ(workers_of(&daemon), 5);
    daemon_stop(&daemon);
}

TEST(a_bad_file_leaves_the_old_settings_even_through_a_reexec)
{
    file_write("conf", "workers = 3");
    const struct daemon daemon = daemon_start(.arguments = "--config conf");
    file_write("conf", "workers = 1\nspin = 5");
    CHECK_SHELL(1, RELOAD);
    CHECK_HAS(shell_output(), "keeping the old settings");
    CHECK_HAS(shell_output(), "conf:2: 'spin'");
    CHECK_EQ(workers_of(&daemon), 3);

    struct model m = model_join(&daemon);
    CHECK_EQ(
        model_finish(model_submit(&m, MODEL_JOB(&m, "misbehave_in_task", .value = MISDEED_ABORT))),
        -EFAULT);
    CHECK_SOON(count_occurrences(file_read(daemon.log), "listening at") == 2);
    CHECK_EQ(workers_of(&daemon), 3);

    file_write("conf", "workers = 2\nstack-mib = 8");
    CHECK_SHELL(1, RELOAD);
    CHECK_HAS(shell_output(), "all but stack-mib");
    CHECK_EQ(workers_of(&daemon), 2);

    file_write("conf", "workers = 4");
    kill(daemon.pid, SIGHUP);
    CHECK_SOON(workers_of(&daemon) == 4);
    model_close(&m);
}

static size_t count_busy(const struct daemon *daemon)
{
    const Wsd__Status *status = daemon_status(daemon->socket);
    size_t busy = 0;
    for (size_t i = 0; i < status->n_workers; i++)
        busy += status->workers[i]->has_job;
    return busy;
}

TEST(a_job_that_is_under_way_follows_the_pool_as_it_grows_and_shrinks)
{
    file_write("conf", "workers = 1");
    const struct daemon daemon = daemon_start(.arguments = "--config conf");
    struct model m = model_join(&daemon);
    ws_future *tree = model_submit(&m, MODEL_JOB(&m, "hog_tree", .ns = 50 * MICROSECOND));
    const unsigned sizes[] = { 4, 1, 3, 8, 1, 7, 2, 6, 1, 5, 4, 3 };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        resize(&daemon, sizes[i]);
        CHECK_SOON(count_busy(&daemon) == sizes[i]);
        CHECK_SOON(daemon_count_workers(&daemon, "R") <= sizes[i]);
        CHECK_EQ(ws_worker_count(m.client), mode_has_ring() ? sizes[i] : 1);
    }
    m.probe->gate = 1;
    CHECK_EQ(model_finish(tree), 0);
    model_close(&m);
}

TEST(two_jobs_of_one_client_take_turns_on_the_seat_that_is_left)
{
    file_write("conf", "workers = 2");
    const struct daemon daemon = daemon_start(.arguments = "--config conf");
    struct model m[2] = { model_join(&daemon) };
    m[1] = m[0];
    m[1].probe = fixture_alloc(&m->fixture, sizeof *m->probe);
    m[1].probe_range = WS_RANGE(m[1].probe, 1);
    ws_future *trees[2];
    for (int i = 0; i < 2; i++) {
        ws_job job = MODEL_JOB(&m[i], "hog_tree", .ns = 50 * MICROSECOND);
        job.max_workers = 1;
        trees[i] = model_submit(m, job);
    }
    CHECK_SOON(m[0].probe->total && m[1].probe->total);
    resize(&daemon, 1);
    CHECK_SOON(daemon_count_workers(&daemon, "R") == 1);
    for (int turn = 0; turn < 6; turn++) {
        const int64_t so_far = m[turn % 2].probe->total;
        CHECK_SOON(m[turn % 2].probe->total > so_far);
    }
    for (int i = 0; i < 2; i++) {
        m[i].probe->gate = 1;
        CHECK_EQ(model_finish(trees[i]), 0);
    }
    model_close(m);
}

/* Shrinking pauses two of them. The rest then leave the monitor unanswered for many rounds. */
TEST(workers_that_wait_for_a_cpu_are_not_replaced_by_more)
{
    NOT_WIDE();
    file_write("conf", "workers = 16");
    const struct daemon daemon =
        daemon_start(.arguments = "--config conf",
                     .launcher = test_format("taskset -c %d", sched_getcpu()));
    struct model m = model_join(&daemon);
    ws_job job = MODEL_JOB(&m, "hog_tree", .ns = 50 * MICROSECOND);
    job.max_workers = 1; /* A join of a stolen child would start a thread too. */
    ws_future *trees[16];
    for (size_t i = 0; i < COUNT_OF(trees); i++)
        trees[i] = model_submit(&m, job);
    CHECK_SOON(count_busy(&daemon) == 16);
    resize(&daemon, 14);
    const int64_t so_far = m.probe->total;
    CHECK_SOON(m.probe->total - so_far > (int64_t)(14 * SECOND));
    /* In a sanitizer they also sleep on its own locks, for which they are rightly evicted. */
    CHECK(test_has_sanitizer() || daemon_count_workers(&daemon, ".") < 19);
    m.probe->gate = 1;
    for (size_t i = 0; i < COUNT_OF(trees); i++)
        CHECK_EQ(model_finish(trees[i]), 0);
    model_close(&m);
}

TEST(answers_stay_right_through_many_resizes)
{
    file_write("conf", "");
    const struct daemon daemon = daemon_start(.arguments = "--config conf --spin-us 5");
    struct {
        _Atomic bool stop;
        _Atomic uint64_t answers;
    } *shared = process_share(sizeof *shared);
    pid_t children[3];
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if ((children[i] = process_fork()) != 0)
            continue;
        ws_client *client;
        struct trials trials;
        int r = ws_connect(daemon.socket, &client) || trials_init(&trials, client, i + 1);
        for (; r == 0 && !shared->stop; shared->answers++)
            r = trials_run_one(&trials);
        _exit(r != 0);
    }
    uint64_t seed = 1;
    for (int i = 0; i < (test_is_quick() ? 40 : 200); i++) {
        resize(&daemon, 1 + (unsigned)test_random(&seed, 6));
        const uint64_t answers = shared->answers;
        CHECK_SOON(shared->answers > answers);
    }
    shared->stop = true;
    for (size_t i = 0; i < COUNT_OF(children); i++)
        CHECK_EQ(process_wait(children[i]), 0);
    CHECK_EQ(count_occurrences(file_read(daemon.log), "listening at"), 1);
    daemon_stop(&daemon);
}

TEST(the_watchdog_is_fed_and_finds_a_new_set_of_cpus)
{
    NOT_WIDE();
    if (SHELL_NUMBER("nproc") < 2)
        test_skip("it needs two CPUs");
    test_setenv("WATCHDOG_USEC", "60000");
    const struct daemon daemon = daemon_start(0);
    CLEANUP(closep) const int notices = notices_open();
    notices_expect(notices, "WATCHDOG=1");

    const uint32_t cpu = daemon_status(daemon.socket)->workers[1]->cpu;
    CHECK_SHELL(0, "taskset -apc %u %d", cpu, daemon.pid);
    notices_expect(notices, "READY=1\nSTATUS=Workers: 1, pinned");
    CHECK_EQ(daemon_status(daemon.socket)->workers[0]->cpu, cpu);
    CHECK(sum_is_right(daemon.socket));
    kill(daemon.pid, SIGHUP);
    notices_expect(notices, "RELOADING=1");
    notices_expect(notices, "READY=1");
    unlink("notices"); /* Or its queue would fill, and the daemon wait. */
    daemon_stop(&daemon);
}
