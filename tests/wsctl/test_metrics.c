/* wsctl metrics, read as Prometheus would. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/busy.h"
#include "tests/support/model.h"

#define METRICS WSCTL " --socket socket metrics"

/* Returns the sum of the samples whose lines match a pattern. At least one must. */
static double sum_of(const char *pattern)
{
    CHECK_SHELL(0,
                METRICS " | grep -E '^wsd_%s' | awk '{ sum += $NF } END { print sum; exit !NR }'",
                pattern);
    return strtod(shell_output(), NULL);
}

static int run_hog(struct model *m, int64_t priority, int64_t steps, int64_t timeout_ms)
{
    ws_job job = MODEL_JOB(m, "hog_loop", .count = steps, .ns = MILLISECOND);
    job.flags = WS_OFFLOAD;
    job.priority = priority;
    job.timeout_ms = timeout_ms;
    return ws_parallel_for(m->client, &job);
}

static void check_with_promtool(const char *command)
{
    if (shell("command -v promtool") != 0)
        test_skip("promtool is missing; ./run test fetches it");
    CHECK_SHELL(0, "%s | promtool check metrics", command);
    CHECK(!*shell_output());
}

TEST(jobs_time_faults_and_limits_are_counted_and_outlast_a_reexec)
{
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--client-buffers 1");
    struct model m = model_join(&daemon);
    CHECK_EQ(run_hog(&m, WS_URGENT, 40, 0), 0);
    CHECK_EQ(run_hog(&m, WS_BATCH, INT32_MAX, 10), -ETIME);
    ws_job job = fixture_job(&m.fixture, 0, 1);
    job.flags = WS_OFFLOAD;
    m.fixture.tally->failure = 5;
    CHECK_EQ(ws_parallel_for(m.client, &job), 5);
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "hog_loop", .count = INT32_MAX, .ns = 1000));
    CHECK_SOON(sum_of("jobs_active ") == 1);
    ws_cancel(future);
    CHECK_EQ(model_finish(future), -ECANCELED);
    CHECK(!ws_alloc_flags(m.client, 1, WS_INHERIT));
    job = MODEL_JOB(&m, "misbehave_in_task", .value = MISDEED_SEGFAULT);
    const double started = sum_of("start_time_seconds");
    CHECK_EQ(ws_parallel_for(m.client, &job), -EFAULT);

    CHECK_SOON(daemon_count_renewals(&daemon) == 1 && sum_of("reexecs_total") == 1);
    CHECK(sum_of("start_time_seconds") == started);
    static const char *const once[] = {
        "jobs_total.*urgent.*succeeded",
        "jobs_total.*batch.*timed_out",
        "jobs_total.*normal.*failed",
        "jobs_total.*normal.*cancelled",
        "jobs_total.*normal.*crashed",
        "faults_total.kind=\"crash",
        "faults_total",
        "limits_hit_total.limit=\"client-buffers",
        "limits_hit_total",
    };
    for (size_t i = 0; i < COUNT_OF(once); i++)
        if (sum_of(once[i]) != 1)
            test_fail(__FILE__, __LINE__, "%s is %s", once[i], shell_output());
    CHECK(sum_of("jobs_total") == 5);
    const double urgent = sum_of(test_format("pool_seconds_total.uid=\"%u\".*urgent", getuid()));
    const double all = sum_of("pool_seconds_total"), seats = sum_of("seat_busy_seconds_total");
    CHECK(urgent >= 0.04 && all > urgent && seats > all * 0.99 && seats < all * 1.01);

    CHECK_EQ(run_hog(&m, WS_URGENT, 10, 0), 0);
    CHECK(sum_of("jobs_total.*urgent.*succeeded") == 2 && sum_of("seat_busy") >= seats + 0.009);
    ws_disconnect(m.client);
    CHECK(sum_of("jobs_total") == 6);
    check_with_promtool(METRICS);
    daemon_stop(&daemon);
}

TEST(time_in_a_queue_is_counted)
{
    NOT_WIDE();
    struct model m = model_open(1);
    ws_future *gated = fixture_submit_gated(&m.fixture);
    ws_job job = MODEL_JOB(&m, "hog_loop", .count = 1);
    const uint64_t start = now_ns();
    ws_future *behind = model_submit(&m, job);
    CHECK_EQ(ws_wait(behind, 100), -ETIMEDOUT);
    const double before = sum_of("queued_seconds_total");
    fixture_open_gate(&m.fixture);
    CHECK_EQ(model_finish(gated), 0);
    CHECK_EQ(model_finish(behind), 0);
    const double waited = sum_of("queued_seconds_total") - before;
    CHECK(waited >= 0.1 && waited < (double)(now_ns() - start) / SECOND);
    CHECK(sum_of("starts_total") == 2);
    model_close(&m);
}

TEST(loans_that_are_taken_back_are_counted)
{
    NOT_WIDE();
    const struct daemon daemon = daemon_start(.workers = 2);
    struct busy *busy = busy_start(0);
    busy_check_helped(busy);
    CHECK(sum_of("loans_total") >= 1 && sum_of("caller_seconds_total") > 0);
    const double recalled = sum_of("loans_recalled_total"), overdue = sum_of("loans_overdue_total");
    busy->is_stuck = true;
    CHECK_SOON(busy->stuck_helpers);
    CHECK_SHELL(0, WSCTL " --socket socket pause --pid %d", busy->pid);
    CHECK_SOON(sum_of("loans_recalled_total") > recalled &&
               sum_of("loans_overdue_total") > overdue);
    CHECK(sum_of("clients.state=\"paused") == 1);
    busy->is_stuck = false;
    CHECK_SHELL(0, WSCTL " --socket socket resume --pid %d", busy->pid);
    busy_stop(busy);
    daemon_stop(&daemon);
}

TEST(a_file_is_replaced_whole_and_a_collector_may_read_it)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    file_write("wsd.prom", "old");
    CHECK_SHELL(0, "ln wsd.prom old && umask 022 && " METRICS " --output wsd.prom");
    CHECK(strcmp(file_read("old"), "old") == 0);
    CHECK_HAS(file_read("wsd.prom"), "\nwsd_seats ");
    CHECK_SHELL(0, "test \"$(stat -c %%a wsd.prom*)\" = 644");
    CHECK_SHELL(1, METRICS " --output missing/wsd.prom");
    CHECK_HAS(shell_output(), "cannot create a file beside missing/wsd.prom");
    CHECK_SHELL(1, "mkfifo pipe && " METRICS " --output pipe");
    CHECK_HAS(shell_output(), "not a regular file");
    daemon_stop(&daemon);
    CHECK_SHELL(1, METRICS " --output wsd.prom");
    check_with_promtool("cat wsd.prom");
}

static void use_pool_as(uid_t uid, ws_client *client, ws_callback_id echo)
{
    IN_CHILD()
        NEED(setuid(uid) == 0 && ws_parallel_for(client, &WS_JOB(.callback = echo, .end = 1,
                                                                 .flags = WS_OFFLOAD)) == 0);
}

TEST(users_are_bounded_in_number_and_see_only_their_own)
{
    test_need_root();
    if (test_has_sanitizer()) /* It loads a module for each of many users. */
        test_leave_out();
    CHECK_SHELL(0, "cp " CALLBACKS " " WSCTL " . && chmod 777 .");
    test_setenv("WSD_MODULE_DIR", test_folder());
    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_SHELL(0, "chmod 777 socket");
    ws_client *client;
    ws_callback_id echo;
    CHECK_EQ(ws_connect("socket", &client), 0);
    CHECK_EQ(ws_resolve(client, "callbacks", "echo", &echo), 0);
    for (uid_t uid = 64000; uid < 64260; uid++)
        use_pool_as(uid, client, echo);
    CHECK(sum_of("jobs_total") == 260 && sum_of("jobs_total.uid=\"other\"") == 4);
    CHECK_EQ(SHELL_NUMBER(METRICS " | grep -o 'uid=\"[^\"]*' | sort -u | wc -l"), 257);
    CHECK_SHELL(0, "setpriv --reuid 64001 ./wsctl --socket socket metrics"
                   " | grep -o 'uid=\"[^\"]*' | sort -u");
    CHECK(strcmp(shell_output(), "uid=\"64001\n") == 0);

    /* A user's name is whatever the password file says. */
    file_write("passwd", "a\"b\\c\033\xff:x:64001:1::/:/bin/sh\n");
    const char *command = "unshare --mount sh -c 'mount --bind passwd /etc/passwd && " METRICS "'";
    if (shell("unshare --mount true") == 0) {
        CHECK_SHELL(0, "%s", command);
        CHECK_HAS(shell_output(), "user=\"a\\\"b\\\\c\\\\x1b\\\\xff\"");
        check_with_promtool(command);
    }
    check_with_promtool(METRICS);
    ws_disconnect(client);
    daemon_stop(&daemon);
}
