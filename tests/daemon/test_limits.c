/* The limits on clients and users: past each, a refusal that names it, and no lasting harm. */
#include <pthread.h>

#include "tests/support/model.h"
#include "tests/support/raw.h"

static const char *const scopes[] = { "client", "user" };

/* The text that a refusal should have is left in *named. */
static struct model open_limited(const char *scope, const char *limit, uint64_t value,
                                 const char **named)
{
    *named = test_format("%s-%s = %llu", scope, limit, (unsigned long long)value);
    const struct daemon daemon =
        daemon_start(.workers = 2, .arguments = test_format("--%s-%s %llu", scope, limit,
                                                            (unsigned long long)value));
    return model_join(&daemon);
}

#define for_each_scope(scope)                                                                      \
    for (const char *const *(scope) = scopes; (scope) < scopes + COUNT_OF(scopes); (scope)++)

TEST(connections)
{
    const char *named;
    struct model m = open_limited("user", "connections", 2, &named);
    ws_client *second, *third;
    CHECK_EQ(ws_connect(m.fixture.daemon.socket, &second), 0);
    CHECK_FAILS(ws_connect(m.fixture.daemon.socket, &third), -EDQUOT, named);
    ws_disconnect(second);
    CHECK_SOON(sum_is_right(m.fixture.daemon.socket));
    model_close(&m);
}

TEST(mapped_bytes_and_buffers)
{
    const char *named;
    for_each_scope(scope)
    {
        struct model m = open_limited(*scope, "mapped-bytes", 64 << 20, &named);
        CHECK(!ws_alloc(m.client, 64 << 20) && errno == EDQUOT);
        CHECK_HAS(ws_last_error(), named);
        CHECK(ws_alloc(m.client, 32 << 20));
        model_close(&m);

        m = open_limited(*scope, "buffers", 2, &named);
        void *last = ws_alloc_flags(m.client, 1, WS_INHERIT);
        CHECK(last && !ws_alloc_flags(m.client, 1, WS_INHERIT) && errno == EDQUOT);
        CHECK_HAS(ws_last_error(), named);
        ws_free(m.client, last);
        CHECK(ws_alloc_flags(m.client, 1, WS_INHERIT));
        model_close(&m);
    }
}

TEST(a_users_limit_covers_all_of_its_clients)
{
    const char *named;
    struct model m = open_limited("user", "modules", 2, &named),
                 other = model_join(&m.fixture.daemon);
    ws_callback_id id;
    CHECK_FAILS(ws_resolve(m.client, MODEL, "weigh", &id), -EDQUOT, named);
    ws_disconnect(other.client);
    CHECK_SOON(ws_resolve(m.client, MODEL, "weigh", &id) == 0);
    model_close(&m);

    m = open_limited("client", "modules", 1, &named);
    CHECK_FAILS(ws_resolve(m.client, MODEL, "weigh", &id), -EDQUOT, named);
    CHECK(sum_is_right(m.fixture.daemon.socket));
    model_close(&m);
}

static void *open_gate_later(void *model)
{
    usleep(50000);
    ((struct model *)model)->probe->gate = 1;
    return NULL;
}

TEST(a_full_queue_refuses_a_submission_and_makes_a_blocking_call_wait)
{
    const char *named;
    for_each_scope(scope)
    {
        struct model m = open_limited(*scope, "jobs", 32, &named);
        ws_job job = MODEL_JOB(&m, "gated", 0);
        job.timeout_ms = 100000; /* Which keeps it out of the ring, whose slots are not counted. */
        for (int i = 0; i < 32; i++)
            CHECK_EQ(ws_submit(m.client, &job, NULL), 0);
        CHECK_FAILS(ws_submit(m.client, &job, NULL), -EAGAIN, named);

        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, open_gate_later, &m), 0);
        const int r = ws_parallel_for(m.client, &job);
        pthread_join(thread, NULL);
        CHECK_EQ(r, 0);
        CHECK_SOON(m.probe->entered == 33);
        model_close(&m);
    }
}

TEST(the_memory_of_jobs)
{
    const char *named;
    for_each_scope(scope)
    {
        struct model m = open_limited(*scope, "job-bytes", 1 << 20, &named);
        ws_job job =
            WS_JOB(.callback = model_resolve(&m, "histogram"), .end = 10, .result_size = 2 << 20);
        CHECK_FAILS(ws_parallel_for(m.client, &job), -EDQUOT, named);
        job.result_size = 1 << 18;
        for (int i = 0; i < 20; i++)
            CHECK_EQ(model_finish(model_submit(&m, job)), 0);
        model_close(&m);
    }
}

TEST(follow_ups)
{
    const char *named;
    for_each_scope(scope)
    {
        struct model m = open_limited(*scope, "follow-ups", 10000, &named);
        for (int i = 0; i < 3; i++) {
            CHECK_FAILS(model_finish(model_submit(&m, MODEL_JOB(&m, "flood", 0))), -EDQUOT,
                        test_format("%s-follow-ups", *scope));
            CHECK_EQ(model_finish(
                         model_submit(&m, MODEL_JOB(&m, "hoppers", .count = 5000, .inner = 10))),
                     0);
        }
        model_close(&m);
    }
}

TEST(at_its_limit_on_threads_a_callback_blocks_in_its_seat)
{
    NOT_WIDE();
    const char *named;
    struct model m = open_limited("client", "threads", 3, &named);
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "blocked", .count = 20));
    CHECK_SOON(m.probe->entered == 3 + 2);
    CHECK(ws_wait(future, 100) == -ETIMEDOUT && m.probe->entered == 3 + 2);
    CHECK(sum_is_right(m.fixture.daemon.socket));
    m.probe->gate = 1;
    CHECK(model_finish(future) == 0 && m.probe->entered == 20);
    model_close(&m);
}

TEST(at_its_limit_on_threads_a_callback_that_forks_in_a_region_still_gives_way)
{
    NOT_WIDE();
    const char *named;
    struct model m = open_limited("client", "threads", 1, &named);
    ws_job job = MODEL_JOB(&m, "hog_in_region", .ns = 50 * MICROSECOND);
    job.max_workers = 1;
    ws_future *futures[1 + 2];
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        futures[i] = model_submit(&m, job);
    CHECK_SOON(m.probe->entered == COUNT_OF(futures));
    struct model other = model_join(&m.fixture.daemon);
    ws_future *leaves = model_submit(&other, MODEL_JOB(&other, "leaves", .count = 20));
    CHECK_SOON(other.probe->total == 20);
    CHECK_EQ(model_finish(leaves), 0);
    ws_disconnect(other.client);
    m.probe->gate = 1;
    for (size_t i = 0; i < COUNT_OF(futures); i++)
        CHECK_EQ(model_finish(futures[i]), 0);
    model_close(&m);
}

TEST(a_daemon_that_can_start_only_some_threads_says_so_once_and_serves)
{
    NOT_WIDE();
    if (test_has_sanitizer())
        test_leave_out(); /* They need more address space than any limit would leave. */
    const struct daemon daemon = daemon_start(.workers = 16, .arguments = "--stack-mib 1024",
                                              .launcher = "prlimit --as=7000000000");
    CHECK_EQ(daemon_status(daemon.socket)->n_workers, 4);
    struct model m = model_join(&daemon);
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "blocked", .count = 20));
    CHECK_SOON(m.probe->entered >= 4);
    m.probe->gate = 1;
    CHECK_EQ(model_finish(future), 0);
    CHECK_EQ(count_occurrences(file_read(daemon.log), "would not start 16 threads"), 1);
    model_close(&m);
}
