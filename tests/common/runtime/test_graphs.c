/* Futures together: dependencies, cancellation, time limits, progress, and waiting for any. */
#include <poll.h>
#include <signal.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

static ws_future *weigh(const struct model *m, int64_t own, ws_future *const *after, size_t count,
                        uint64_t *result)
{
    static ws_callback_id id; /* Resolving reads the module, which is too slow for a long chain. */
    if (!count)
        id = model_resolve(m, "weigh");
    ws_job job = WS_JOB(.callback = id, .args = &own, .args_size = sizeof own);
    job.after = after;
    job.after_count = count;
    job.result = result;
    job.result_size = result ? sizeof *result : 0;
    return model_submit(m, job);
}

static ws_future *submit_endless(struct model *m, int64_t timeout_ms)
{
    ws_job job = MODEL_JOB(m, "leaves", .count = 600000, .ns = 100000);
    job.timeout_ms = timeout_ms;
    return model_submit(m, job);
}

TEST(random_graphs_match_a_serial_model)
{
    enum {
        NODES = 600
    };
    static ws_future *futures[NODES];
    static uint64_t results[NODES], expected[NODES];
    static int statuses[NODES];
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        uint64_t seed = workers;
        /* Some wait on a gate, so that edges are made to jobs both pending and ended. */
        futures[0] = model_submit(&m, MODEL_JOB(&m, "gated", .gate = mode_is_inline()));
        for (size_t i = 1; i < NODES; i++) {
            ws_future *after[4];
            const size_t count = i == 1 ? 0 : test_random(&seed, 5);
            const int64_t own = test_random(&seed, 60) ? (int64_t)i : -(int64_t)i;
            expected[i] = (uint64_t)own;
            results[i] = statuses[i] = 0;
            for (size_t j = 0; j < count; j++) {
                const size_t input = test_random(&seed, i);
                after[j] = futures[input];
                expected[i] += (j + 1) * expected[input];
                statuses[i] = statuses[i] ? statuses[i] : statuses[input];
            }
            statuses[i] = statuses[i] || own > 0 ? statuses[i] : (int)i;
            futures[i] = weigh(&m, own, after, count, &results[i]);
            m.probe->gate |= i == NODES / 2;
        }
        for (size_t i = NODES; i-- > 0;) {
            CHECK_EQ(model_finish(futures[i]), statuses[i]);
            CHECK_EQ(results[i], statuses[i] ? 0 : expected[i]);
        }
        model_close(&m);
    }
}

TEST(a_long_chain_runs_and_is_freed_without_recursion)
{
    const uint64_t length = test_is_quick() ? 5000 : 100000;
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--stack-mib 1");
    struct model m = model_join(&daemon);
    ws_future_free(weigh(&m, 0, NULL, 0, NULL));
    ws_future *last = model_submit(&m, MODEL_JOB(&m, "gated", .gate = mode_is_inline()));
    uint64_t result = 0;
    for (uint64_t i = 1; i <= length; i++) {
        ws_future *next = weigh(&m, 1, &last, 1, i == length ? &result : NULL);
        ws_future_free(last);
        last = next;
    }
    m.probe->gate = 1;
    CHECK(model_finish(last) == 0 && result == length);
    model_close(&m);
}

TEST(a_failure_passes_down_and_a_job_without_a_callback_joins)
{
    struct model m = model_open(2);
    ws_future *both[] = { weigh(&m, 1, NULL, 0, NULL), weigh(&m, -42, NULL, 0, NULL) };
    ws_job job = MODEL_JOB(&m, "leaves", .count = 10);
    job.after = both;
    job.after_count = 2;
    CHECK_FAILS(ws_parallel_for(m.client, &job), 42, "'weigh' returned 42");
    CHECK_EQ(m.probe->total, 0);
    CHECK_EQ(ws_parallel_for(m.client, &WS_JOB(.after = both, .after_count = 2)), 42);
    CHECK_EQ(ws_parallel_for(m.client, &WS_JOB(.after = both, .after_count = 1)), 0);

    struct model other = model_join(&m.fixture.daemon);
    CHECK_FAILS(ws_submit(other.client, &WS_JOB(.after = both, .after_count = 1), NULL), -EINVAL,
                "after[0] is not a future of this client");
    ws_disconnect(other.client);
    ws_future_free(both[0]);
    ws_future_free(both[1]);
    model_close(&m);
}

TEST(cancelling_stops_a_job_and_all_that_come_after)
{
    NOT_INLINE();
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        ws_future *loop = submit_endless(&m, 0);
        ws_future *next = model_submit(&m, WS_JOB(.after = &loop, .after_count = 1));
        ws_future *dropped = model_submit(&m, WS_JOB(.after = &loop, .after_count = 1));
        CHECK(ws_cancel(dropped) == 0 && model_finish(dropped) == -ECANCELED);

        uint64_t done, total;
        CHECK_SOON(ws_progress(loop, &done, &total) == 0 && done > 10);
        CHECK(total == 600000 && done <= (uint64_t)m.probe->total);
        CHECK(ws_cancel(loop) == 0 && ws_cancel(loop) == 0);
        CHECK_FAILS(ws_wait(loop, -1), -ECANCELED, "cancelled");
        const int64_t writes = m.probe->total;
        CHECK(ws_cancel(loop) == 0 && model_finish(next) == -ECANCELED);
        CHECK(ws_progress(loop, &done, &total) == 0 && done == (uint64_t)writes);
        CHECK(m.probe->total == writes && m.probe->running == 0);
        ws_future_free(loop);
        model_close(&m);
    }
}

TEST(a_job_can_be_cancelled_before_a_worker_has_seen_it)
{
    NOT_WIDE();
    NOT_INLINE();
    struct model m = model_open(1);
    ws_future *gate = fixture_submit_gated(&m.fixture), *queued = submit_endless(&m, 0);
    CHECK_EQ(ws_cancel(queued), 0);
    fixture_open_gate(&m.fixture);
    CHECK(model_finish(queued) == -ECANCELED && m.probe->total == 0);
    uint64_t done, total;
    CHECK(ws_wait(gate, -1) == 0 && ws_cancel(gate) == 0);
    CHECK(ws_progress(gate, &done, &total) == 0 && done == 1 && total == 1);
    CHECK_EQ(model_finish(gate), 0);
    model_close(&m);
}

TEST(a_time_limit_reaches_loops_tasks_and_follow_ups)
{
    struct model m = model_open(2);
    const uint64_t start = now_ns();
    CHECK_FAILS(model_finish(submit_endless(&m, 30)), -ETIME, "timeout_ms");
    CHECK(now_ns() - start >= 30 * MILLISECOND);

    ws_job job = MODEL_JOB(&m, "until_cancelled", 0);
    job.timeout_ms = 30;
    CHECK_EQ(ws_parallel_for(m.client, &job), -ETIME);
    CHECK_EQ(m.probe->total,
             m.probe->entered); /* Its fork still ran, and its nested loop did not. */
    job = MODEL_JOB(&m, "hoppers", .count = 5);
    job.timeout_ms = 30;
    CHECK_EQ(ws_parallel_for(m.client, &job), -ETIME);
    job = MODEL_JOB(&m, "leaves", .count = 5);
    job.timeout_ms = INT64_MAX;
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    model_close(&m);
}

TEST(a_result_stands_though_the_time_runs_out_in_a_scratch_destructor)
{
    compile_c(
        "a.so", "",
        "static void slow(void *p) { usleep(1200000); }\n" RESULT_IS("ws_scratch(t, 8, slow), 42"));
    struct model m = model_open(1);
    int result = 0;
    ws_job job = WS_JOB(.result = &result, .result_size = sizeof result, .timeout_ms = 1000);
    CHECK_EQ(resolve_as_configured(m.client, "./a.so", "f", &job.callback), 0);
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    CHECK_EQ(result, 42);
    model_close(&m);
}

TEST(jobs_that_wait_time_out_each_at_its_own_limit)
{
    NOT_INLINE();
    struct model m = model_open(1);
    ws_future *gate = model_submit(&m, MODEL_JOB(&m, "blocked", .count = 1)), *futures[60];
    uint64_t seed = 1;
    for (int64_t i = 0; i < 60; i++) {
        const int64_t timeout_ms = (int64_t)test_random(&seed, 50) + (i % 2 ? 1 : 1000000);
        futures[i] =
            model_submit(&m, WS_JOB(.after = &gate, .after_count = 1, .timeout_ms = timeout_ms));
    }
    for (int i = 1; i < 60; i += 2)
        CHECK_EQ(model_finish(futures[i]), -ETIME);
    m.probe->gate = 1;
    for (int i = 0; i < 60; i += 2)
        CHECK_EQ(model_finish(futures[i]), 0);
    ws_future_free(gate);
    model_close(&m);
}

TEST(waiting_for_any_gives_the_one_that_has_ended)
{
    NOT_INLINE();
    struct model m = model_open(3);
    ws_future *futures[] = { NULL, fixture_submit_gated(&m.fixture),
                             model_submit(&m, MODEL_JOB(&m, "gated", .value = 3)) };
    size_t index = 9;
    CHECK_FAILS(ws_wait_any(futures, 3, 20, &index), -ETIMEDOUT, "goes on");
    m.probe->gate = 1;
    CHECK(ws_wait_any(futures, 3, -1, &index) == 0 && index == 2 && ws_wait(futures[2], 0) == 3);
    ws_future_free(futures[2]);

    kill(m.fixture.daemon.pid, SIGKILL);
    if (callbacks_are_local())
        fixture_open_gate(&m.fixture);
    CHECK(ws_wait_any(futures, 2, -1, &index) == 0 && index == 1);
    CHECK_EQ(model_finish(futures[1]), callbacks_are_local() ? 0 : -ECONNRESET);
    CHECK_FAILS(ws_wait_any(futures, 1, -1, &index), -EINVAL, "no future");
    CHECK_EQ(ws_next_completed(m.client, futures), 0);
    ws_disconnect(m.client);
}

TEST(the_descriptor_is_readable_exactly_while_there_are_notices)
{
    enum {
        JOBS = 50
    };
    struct model m = model_open(2);
    struct pollfd readable = { ws_completion_fd(m.client), POLLIN, 0 };
    CHECK(readable.fd >= 0 && poll(&readable, 1, 0) == 0);
    ws_future *futures[JOBS], *future;
    ws_job job = MODEL_JOB(&m, "leaves", .count = 10);
    job.flags = WS_NOTIFY;
    for (int i = 0; i < JOBS; i++) {
        job.user_data = &futures[i];
        futures[i] = model_submit(&m, job);
    }
    CHECK_EQ(model_finish(futures[0]),
             0); /* One that is freed is not reported; one waited for is. */
    CHECK_EQ(ws_wait(futures[1], -1), 0);

    for (int left = JOBS - 1; left > 0;) {
        CHECK_EQ(poll(&readable, 1, 60000), 1);
        for (; ws_next_completed(m.client, &future) == 1; left--) {
            ws_future **place = ws_future_data(future);
            CHECK(place > futures && *place == future && ws_wait(future, 0) == 0);
            *place = NULL;
            ws_future_free(future);
        }
    }
    CHECK(poll(&readable, 1, 0) == 0 && m.probe->total == 10 * JOBS);
    model_close(&m);
}

TEST(jobs_that_wait_go_with_their_client)
{
    NOT_INLINE();
    struct model m = model_open(2), user = model_join(&m.fixture.daemon);
    ws_future *loop = submit_endless(&user, 1000000);
    ws_future *next = model_submit(&user, WS_JOB(.after = &loop, .after_count = 1));
    ws_disconnect(user.client);
    CHECK(model_finish(loop) == -ECANCELED && model_finish(next) == -ECANCELED);
    CHECK_SOON(daemon_status(m.fixture.daemon.socket)->n_clients == 1);
    model_close(&m);
}
