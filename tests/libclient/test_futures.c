/* Jobs that are not waited for at once, and waits that do not end well. */
#include <pthread.h>
#include <signal.h>

#include "tests/support/fixture.h"

static void wait_for_all(ws_future **futures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(ws_wait(futures[i], -1), 0);
        ws_future_free(futures[i]);
    }
}

TEST(a_wait_times_out_and_can_be_repeated)
{
    struct fixture f = fixture_open(2);
    ws_future *future = fixture_submit_gated(&f);
    CHECK_FAILS(ws_wait(future, 0), -ETIMEDOUT, "goes on");
    const uint64_t start = now_ns();
    CHECK_EQ(ws_wait(future, 150), -ETIMEDOUT);
    CHECK(now_ns() - start >= 150 * MILLISECOND);
    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(future, -1), 0);
    CHECK_EQ(ws_wait(future, 0), 0);
    CHECK(f.tally->chunks == 1 && f.tally->chunks_in_caller == 0);
    ws_future_free(future);
    fixture_close(&f);
}

TEST(a_future_keeps_its_failure)
{
    struct fixture f = fixture_open(2);
    const ws_job job = fixture_job(&f, 0, 10);
    f.tally->failure = 7;
    ws_future *future;
    CHECK_EQ(ws_submit(f.client, &job, &future), 0);
    CHECK_FAILS(ws_wait(future, -1), 7, "'tally' returned 7");
    fixture_close(&f);
    CHECK_FAILS(ws_wait(NULL, 0), -EINVAL, "NULL");
    CHECK_FAILS(ws_wait(future, -1), 7, "'tally' returned 7");
    ws_future_free(future);
}

/* More jobs than the ring has slots, and than a frame holds. */
TEST(a_large_batch_runs_each_job_once)
{
    enum {
        JOBS = 10000
    };
    static ws_job jobs[JOBS];
    static ws_future *futures[JOBS];
    for_each_pool_size(workers) {
        struct fixture f = fixture_open(workers);
        uint32_t *items = fixture_alloc(&f, sizeof *items * 3 * JOBS);
        const ws_range range = WS_RANGE(items, 3 * JOBS);
        const ws_callback_id increment = fixture_resolve(&f, "increment");
        for (int64_t i = 0; i < JOBS; i++)
            jobs[i] = WS_JOB(.callback = increment, .begin = 3 * i, .end = 3 * i + 3,
                             .ranges = &range, .range_count = 1);

        jobs[JOBS - 1].end++;
        CHECK_FAILS(ws_submit_batch(f.client, jobs, JOBS, futures), -EINVAL, "job 9999: range 0");
        jobs[JOBS - 1].end--;
        CHECK_EQ(ws_submit_batch(f.client, NULL, 0, NULL), 0);
        CHECK_EQ(ws_submit_batch(f.client, jobs, JOBS, futures), 0);
        wait_for_all(futures, JOBS);
        for (int i = 0; i < 3 * JOBS; i++)
            CHECK_EQ(items[i], 1);
        fixture_close(&f);
    }
}

TEST(a_batch_may_have_more_arguments_than_a_frame_holds)
{
    enum {
        JOBS = 40
    };
    static char args[WS_MAX_ARGS_SIZE + JOBS];
    struct fixture f = fixture_open(2);
    char *echoes = fixture_alloc(&f, JOBS);
    ws_range ranges[JOBS];
    ws_job jobs[JOBS];
    ws_future *futures[JOBS];
    for (int i = 0; i < JOBS; i++) {
        args[i] = (char)(i + 1);
        ranges[i] = WS_RANGE(echoes + i, 1);
        jobs[i] =
            WS_JOB(.callback = fixture_resolve(&f, "echo"), .end = 1, .ranges = &ranges[i],
                   .range_count = 1, .args = args + i, .args_size = i % 8 ? WS_MAX_ARGS_SIZE : 1);
    }
    CHECK_EQ(ws_submit_batch(f.client, jobs, JOBS, futures), 0);
    memset(args, 0, JOBS); /* They have been copied. */
    wait_for_all(futures, JOBS);
    for (int i = 0; i < JOBS; i++)
        CHECK_EQ(echoes[i], i + 1);
    fixture_close(&f);
}

static void *wait_for_ever(void *future)
{
    return ws_wait(future, -1) == 0 ? future : NULL;
}

TEST(many_threads_wait_on_one_future)
{
    struct fixture f = fixture_open(2);
    ws_future *future = fixture_submit_gated(&f);
    pthread_t threads[16];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, wait_for_ever, future), 0);
    CHECK_EQ(ws_wait(future, 20), -ETIMEDOUT);
    fixture_open_gate(&f);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        CHECK(result == future);
    }
    ws_future_free(future);
    fixture_close(&f);
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

TEST(a_signal_ends_a_wait_but_not_a_blocking_loop)
{
    struct fixture f = fixture_open(2);
    ws_future *future = fixture_submit_gated(&f);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore, .sa_flags = SA_RESTART }, NULL);
    timer_t timer;
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
    const struct timespec period = timespec_of(5 * MILLISECOND);
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL), 0);

    CHECK_FAILS(ws_wait(future, -1), -EINTR, "signal");
    fixture_open_gate(&f);
    int r;
    while ((r = ws_wait(future, -1)) == -EINTR)
        continue;
    CHECK_EQ(r, 0);
    ws_future_free(future);

    ws_job job = fixture_job(&f, 0, 100);
    job.flags = WS_OFFLOAD;
    f.tally->ns_per_index = MILLISECOND;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    CHECK_EQ(f.tally->indices, 100);
    timer_delete(timer);
    fixture_close(&f);
}

static bool is_tally_allocated_again(const struct fixture *f)
{
    void *next = fixture_alloc(f, sizeof *f->tally);
    if (next != f->tally)
        ws_free(f->client, next);
    return next == f->tally;
}

TEST(a_job_keeps_its_buffer_after_both_are_freed)
{
    struct fixture f = fixture_open(2), user = fixture_join(&f.daemon);
    ws_future_free(fixture_submit_gated(&user));
    ws_free(user.client, user.tally);
    CHECK(fixture_alloc(&user, sizeof *user.tally) != user.tally);
    CHECK_EQ(user.tally->quorum, 2);

    /* Once a later call has seen the job's end, the space is wiped and used again. */
    fixture_open_gate(&user);
    const ws_job nothing = WS_JOB(.callback = fixture_resolve(&user, "echo"));
    CHECK_SOON(ws_submit(user.client, &nothing, NULL) == 0 && is_tally_allocated_again(&user));
    CHECK_EQ(user.tally->quorum, 0);
    ws_disconnect(user.client);
    fixture_close(&f);
}

TEST(disconnecting_cancels_futures)
{
    struct fixture f = fixture_open(2), user = fixture_join(&f.daemon);
    const ws_job endless = fixture_job(&user, 0, INT32_MAX);
    user.tally->ns_per_index = MILLISECOND;
    ws_future *future;
    CHECK_EQ(ws_submit(user.client, &endless, &future), 0);
    ws_disconnect(user.client);
    CHECK_FAILS(ws_wait(future, -1), -ECANCELED, "disconnected");
    ws_future_free(future);
    fixture_close(&f);
}

TEST(disconnecting_cancels_while_a_forked_child_and_anothers_callback_go_on)
{
    NOT_LOCAL();
    struct fixture f = fixture_open(2), user = fixture_join(&f.daemon);
    const ws_job endless = fixture_job(&user, 0, INT32_MAX);
    user.tally->ns_per_index = MILLISECOND;
    CHECK_EQ(ws_submit(user.client, &endless, NULL), 0);
    ws_future *future = fixture_submit_gated(&f);
    if (process_fork() == 0)
        _exit(pause());

    ws_disconnect(user.client);
    CHECK_SOON(daemon_status(f.daemon.socket)->n_clients == 1);
    const char *maps = file_read(test_format("/proc/%d/maps", f.daemon.pid));
    CHECK_EQ(count_occurrences(maps, "wsd-buffers"), 1);
    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(future, -1), 0);
    ws_future_free(future);
    fixture_close(&f);
}
