/* A client whose daemon is killed, restarted or stopped. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "common/base/error.h"
#include "tests/support/model.h"
#include "tests/support/visit.h"

#define ITEMS 1000

static void *kill_mid_job(void *argument)
{
    const struct fixture *f = argument;
    while (f->tally->chunks - f->tally->chunks_in_caller < 10)
        usleep(100);
    kill(f->daemon.pid, SIGKILL);
    return NULL;
}

TEST(waiters_learn_of_a_kill_and_everything_works_once_it_is_back)
{
    struct fixture f = fixture_open(2);
    file_write("file", "kept");
    CLEANUP(closep) int fd = open("file", O_RDONLY);
    ws_range ranges[] = { { 0 }, { fixture_alloc(&f, 5), 4, 0 } };
    CHECK_EQ(ws_map_file(f.client, fd, &ranges[0]), 0);
    close(take_fd(&fd));
    const ws_job copy = WS_JOB(.callback = fixture_resolve(&f, "copy"), .end = 4, .ranges = ranges,
                               .range_count = 2, .flags = WS_OFFLOAD);

    for (uint64_t flags = 0; flags <= WS_OFFLOAD; flags++) {
        ws_job endless = fixture_job(&f, 0, INT32_MAX);
        endless.flags = flags;
        f.tally->ns_per_index = MILLISECOND;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, kill_mid_job, &f), 0);
        CHECK_FAILS(ws_parallel_for(f.client, &endless), -ECONNRESET, "went away");
        const uint32_t chunks = f.tally->chunks;
        pthread_join(thread, NULL);
        CHECK_EQ(process_wait(f.daemon.pid), 128 + SIGKILL);

        CHECK(ws_alloc(f.client, 1 << 26)); /* That needs no daemon. */
        f.daemon = daemon_start(.workers = 3);
        memset(ranges[1].data, 0, 4);
        CHECK_EQ(ws_parallel_for(f.client, &copy), 0);
        CHECK_HAS(ranges[1].data, "kept");
        CHECK(f.tally->chunks == chunks && ws_worker_count(f.client) == (int)pool_size(3));
    }
    fixture_close(&f);
}

TEST(with_no_daemon_a_call_waits_the_stated_time_and_the_next_does_not)
{
    test_setenv("WSD_REATTACH_MS", "400");
    struct fixture f = fixture_open(1);
    const ws_job job = fixture_job(&f, 0, 1);
    daemon_stop(&f.daemon);
    const uint64_t start = now_ns();
    CHECK_FAILS(ws_parallel_for(f.client, &job), -ECONNRESET, "none has come in 400 ms");
    CHECK(now_ns() - start >= 400 * MILLISECOND);
    for (int i = 0; i < 1000; i++) /* At 400 ms each, these would run out of time. */
        CHECK_EQ(ws_submit(f.client, &job, NULL), -ECONNRESET);
    CHECK_EQ(ws_resolve(f.client, MODEL, "weigh", &(ws_callback_id){ 0 }), -ECONNRESET);
    CHECK_EQ(f.tally->entered, 0);

    f.daemon = daemon_start(.workers = 1);
    CHECK_EQ(ws_resolve(f.client, MODEL, "weigh", &(ws_callback_id){ 0 }), 0);
    fixture_close(&f);
    test_setenv("WSD_REATTACH_MS", "soon");
    CHECK_FAILS(ws_connect(f.daemon.socket, &f.client), -EINVAL, "WSD_REATTACH_MS is 'soon'");
}

TEST(a_module_keeps_its_code_though_its_file_is_gone)
{
    struct fixture f = fixture_open(1);
    ws_job job = fixture_job(&f, 0, 10);
    CHECK_SHELL(0, "cp " CALLBACKS " copy.so; echo >>copy.so");
    CHECK_EQ(ws_resolve(f.client, "./copy.so", "tally", &job.callback), 0);
    CHECK_EQ(unlink("copy.so"), 0);
    daemon_kill(&f.daemon);
    f.daemon = daemon_start(.workers = 1);
    CHECK(model_finish(model_submit(&(struct model){ .client = f.client }, job)) == 0);
    CHECK_EQ(f.tally->sum, 45);
    fixture_close(&f);
}

TEST(jobs_can_come_after_futures_of_an_earlier_daemon)
{
    struct model m = model_open(2);
    const ws_job weigh = WS_JOB(.callback = model_resolve(&m, "weigh"), .args = &(int64_t){ 5 },
                                .args_size = 8, .result_size = WS_MAX_RESULT_SIZE);
    ws_job failing = weigh, small = weigh;
    failing.args = &(int64_t){ -7 };
    small.result_size = 0;
    ws_future *before[] = { model_submit(&m, weigh), model_submit(&m, small),
                            model_submit(&m, failing) };
    CHECK_SOON(ws_wait(before[0], 0) == 0);
    daemon_stop(&m.fixture.daemon);
    m.fixture.daemon = daemon_start(.workers = 2);

    uint64_t sum = 0;
    ws_job last = WS_JOB(.callback = weigh.callback, .args = weigh.args, .args_size = 8,
                         .result = &sum, .result_size = 8, .after = before, .after_count = 2);
    CHECK_EQ(ws_parallel_for(m.client, &last), 0);
    CHECK_EQ(sum, 5 + 1 * 5 + 2 * 5);
    last.after_count = 3;
    CHECK_FAILS(ws_parallel_for(m.client, &last), 7, "returned 7");
    for (size_t i = 0; i < COUNT_OF(before); i++)
        ws_future_free(before[i]);
    model_close(&m);
}

TEST(the_completion_descriptor_reports_what_a_kill_ended_and_lasts)
{
    struct model m = model_open(1);
    struct pollfd watched = { .fd = ws_completion_fd(m.client), .events = POLLIN };
    for (int status = -ECONNRESET;; status = 0) {
        ws_job job = MODEL_JOB(&m, "gated", .gate = !status);
        job.flags = WS_NOTIFY;
        ws_future *future = model_submit(&m, job), *ended = NULL;
        if (status)
            daemon_kill(&m.fixture.daemon);
        while (ws_next_completed(m.client, &ended) == 0)
            CHECK_EQ(poll(&watched, 1, 60000), 1);
        CHECK(ended == future && model_finish(future) == status);
        CHECK(ws_next_completed(m.client, &ended) == 0 && poll(&watched, 1, 0) == 0);
        if (!status)
            break;
        m.fixture.daemon = daemon_start(.workers = 1);
    }
    model_close(&m);
}

struct load {
    struct model *model;
    ws_job job;
    int kind;
    _Atomic bool *stop;
    _Atomic uint32_t jobs;
    struct error failure;
};

static int count_down(void *state, ws_range *item)
{
    *item = (ws_range){ state, 1, 0 };
    return --*(int *)state >= 0;
}

/* Each kind adds ITEMS to its range, in all. */
static int run_one(const struct load *load)
{
    ws_client *client = load->model->client;
    ws_job job = load->job;
    if (load->kind == 0)
        return ws_parallel_foreach(client, &job, count_down, &(int){ ITEMS });
    job.flags = load->kind == 1 ? WS_OFFLOAD : 0;
    if (load->kind <= 2)
        return ws_parallel_for(client, &job);

    ws_future *halves[2] = { 0 };
    job.end = ITEMS / 2;
    int r = ws_submit(client, &job, &halves[0]);
    job.after = halves;
    job.after_count = load->kind == 3;
    if (r == 0)
        r = ws_submit(client, &job, &halves[1]);
    if (r == 0)
        r = ws_wait_any(halves, 2, -1, &(size_t){ 0 });
    for (int i = 0; i < 2; i++)
        r = halves[i] && model_finish(halves[i]) ? -1 : r;
    return r;
}

static void *keep_busy(void *argument)
{
    struct load *load = argument;
    for (; !*load->stop; load->jobs++)
        if (run_one(load) != 0)
            error_format(&load->failure, "kind %d: %s", load->kind, ws_last_error());
    return NULL;
}

TEST(polite_restarts_under_load_fail_no_job_and_repeat_none)
{
    struct model m = model_open(2);
    _Atomic bool stop = false;
    struct load loads[5];
    pthread_t threads[COUNT_OF(loads)];
    struct probe *probes = fixture_alloc(&m.fixture, COUNT_OF(loads) * sizeof *probes);
    ws_range ranges[COUNT_OF(loads)];
    for (int i = 0; i < (int)COUNT_OF(loads); i++) {
        ranges[i] = WS_RANGE(&probes[i], 1);
        loads[i] =
            (struct load){ .model = &m,
                           .kind = i,
                           .stop = &stop,
                           .job =
                               WS_JOB(.callback = model_resolve(&m, i ? "leaves" : "leaves_each"),
                                      .end = ITEMS, .ranges = &ranges[i], .range_count = 1) };
        CHECK_EQ(pthread_create(&threads[i], NULL, keep_busy, &loads[i]), 0);
    }
    for (int restart = 0; restart < (test_is_quick() ? 10 : 60); restart++) {
        const struct load *watched = &loads[restart % (int)COUNT_OF(loads)];
        const uint32_t jobs = watched->jobs;
        CHECK_SOON(watched->jobs > jobs + 2);
        daemon_stop(&m.fixture.daemon);
        CHECK(!strstr(file_read(m.fixture.daemon.log), "failing"));
        m.fixture.daemon = daemon_start(.workers = 1 + (unsigned)restart % 3);
    }
    stop = true;
    for (size_t i = 0; i < COUNT_OF(loads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        if (loads[i].failure.text[0])
            test_fail(__FILE__, __LINE__, "%s", loads[i].failure.text);
        CHECK_EQ(probes[i].total, (int64_t)loads[i].jobs * ITEMS);
    }
    model_close(&m);
}

TEST(a_stop_waits_for_running_jobs_until_the_drain_time)
{
    struct model m = model_open(2);
    ws_future *future = fixture_submit_gated(&m.fixture);
    kill(m.fixture.daemon.pid, SIGTERM);
    CHECK_SOON(access(m.fixture.daemon.socket, F_OK) < 0);
    CHECK_EQ(ws_wait(future, 100), -ETIMEDOUT);
    fixture_open_gate(&m.fixture);
    CHECK(model_finish(future) == 0 && process_wait(m.fixture.daemon.pid) == 0);

    m.fixture.daemon = daemon_start(.workers = 2, .arguments = "--drain-ms 100 --grace-ms 50");
    ws_job endless = MODEL_JOB(&m, "hog_loop", .count = INT32_MAX, .ns = 1000);
    ws_future *futures[] = { fixture_submit_gated(&m.fixture), model_submit(&m, endless) };
    daemon_stop(&m.fixture.daemon);
    CHECK(model_finish(futures[0]) == -ECONNRESET && model_finish(futures[1]) == -ECONNRESET);
    CHECK_HAS(file_read(m.fixture.daemon.log), "failing the jobs");
    ws_disconnect(m.client);
}

TEST(a_slow_load_outlasts_several_restarts)
{
    /* Its constructor goes on when the daemon stops listening, or when the test lets it. */
    compile_c(
        "a.so", "",
        "__attribute__((constructor)) static void c(void) { fclose(fopen(\"in\", \"w\"));"
        " while (!access(\"socket\", F_OK) && access(\"out\", F_OK)) usleep(1000); }\n" RESULT_IS(
            "7"));
    test_setenv("WSD_REATTACH_MS", "60000");
    struct daemon daemon = daemon_start(.workers = 1);
    const pid_t child = process_fork();
    if (child == 0)
        _exit(visit(daemon.socket, "./a.so", "f"));
    for (int round = 0; round < 5; round++) {
        CHECK_SOON(access("in", F_OK) == 0);
        daemon_stop(&daemon);
        CHECK_EQ(unlink("in"), 0);
        daemon = daemon_start(.workers = 1);
    }
    file_write("out", "");
    CHECK_EQ(process_wait(child), 7);
    daemon_stop(&daemon);
}
