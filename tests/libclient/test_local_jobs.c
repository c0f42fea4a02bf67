/*
 * What is particular to ws_resolve_local(), and the variables that steer jobs of both kinds. The
 * runtime's own suites cover the rest, when they run with local callbacks.
 */
#include <fenv.h>
#include <poll.h>
#include <signal.h>

#include "tests/support/model.h"

/* A callback of the model's, in the daemon and here. */
struct both {
    ws_callback_id ids[2];
};

enum {
    IN_DAEMON,
    LOCAL
};

static struct both resolve_both(const struct model *m, const char *name)
{
    struct both both;
    CHECK_EQ(ws_resolve(m->client, MODEL, name, &both.ids[IN_DAEMON]), 0);
    CHECK_EQ(resolve_locally(m->client, MODEL, name, &both.ids[LOCAL]), 0);
    return both;
}

static ws_job probed(struct model *m, const char *name, size_t side, const struct probe *probe)
{
    ws_job job = model_job(m, name, probe);
    job.callback = resolve_both(m, name).ids[side];
    return job;
}

static ws_future *weigh(const struct model *m, ws_callback_id id, int64_t own,
                        ws_future *const *after, size_t count, uint64_t *result)
{
    return model_submit(m, WS_JOB(.callback = id, .args = &own, .args_size = sizeof own,
                                  .after = after, .after_count = count, .result = result,
                                  .result_size = result ? sizeof *result : 0));
}

TEST(a_program_without_local_callbacks_gets_no_thread)
{
    struct model m = model_open(2);
    const unsigned threads = count_threads(getpid());
    ws_future *first = model_submit(&m, MODEL_JOB(&m, "leaves", .count = 100));
    const ws_job next = WS_JOB(.after = &first, .after_count = 1, .timeout_ms = 60000);
    CHECK(ws_parallel_for(m.client, &next) == 0 && model_finish(first) == 0);
    CHECK_EQ(count_threads(getpid()), threads);

    CHECK_EQ(model_finish(model_submit(&m, probed(&m, "leaves", LOCAL, &(struct probe){ 0 }))), 0);
    CHECK(count_threads(getpid()) > threads);
    model_close(&m);
    /* A thread is listed for a moment after it has been joined. A sanitizer may add its own. */
    CHECK_SOON(count_threads(getpid()) <= threads + test_has_sanitizer());
}

static int nothing(ws_task *task)
{
    (void)task;
    return 0;
}

static int double_each(ws_task *task, int64_t begin, int64_t end)
{
    int *items = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        items[i] *= 2;
    return 0;
}

TEST(a_bad_entry_is_refused_with_its_cause)
{
    struct model m = model_open(1);
    ws_callback_id id;
    const ws_entry good = { .task = nothing };
    CHECK_FAILS(ws_resolve_local(NULL, &good, &id), -EINVAL, "NULL");
    CHECK_FAILS(ws_resolve_local(m.client, NULL, &id), -EINVAL, "NULL");
    CHECK_FAILS(ws_resolve_local(m.client, &good, NULL), -EINVAL, "NULL");
    CHECK_FAILS(ws_resolve_local(m.client, &(ws_entry){ .name = "bare" }, &id), -EINVAL, "bare");
    CHECK_FAILS(
        ws_resolve_local(m.client, &(ws_entry){ .task = nothing, .loop = double_each }, &id),
        -EINVAL, ".task");
    CHECK_FAILS(ws_resolve_local(m.client, &(ws_entry){ .task = nothing, .range_count = 99 }, &id),
                -EINVAL, "range");
    model_close(&m);
}

TEST(the_entry_is_copied_and_ranges_may_be_in_any_memory)
{
    enum {
        COUNT = 50000
    };
    struct model m = model_open(2);
    char name[] = "doubling";
    ws_entry entry = { .name = name, .loop = double_each, .range_count = 1 };
    ws_callback_id id;
    CHECK_EQ(ws_resolve_local(m.client, &entry, &id), 0);
    memset(&entry, 0, sizeof entry);
    memset(name, 0, sizeof name);

    static int global[COUNT];
    int on_stack[COUNT];
    CLEANUP(freep) int *on_heap = calloc(COUNT, sizeof *on_heap);
    int *const places[] = { global, on_stack, on_heap,
                            fixture_alloc(&m.fixture, COUNT * sizeof(int)) };
    for (size_t p = 0; p < COUNT_OF(places); p++) {
        for (int i = 0; i < COUNT; i++)
            places[p][i] = i;
        const ws_range range = WS_RANGE(places[p], COUNT);
        const ws_job job = WS_JOB(.callback = id, .end = COUNT, .ranges = &range, .range_count = 1);
        CHECK(ws_parallel_for(m.client, &job) == 0 && model_finish(model_submit(&m, job)) == 0);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(places[p][i], 4 * i);
    }
    CHECK_FAILS(ws_parallel_for(m.client, &WS_JOB(.callback = id, .end = 1)), -EINVAL, "doubling");
    model_close(&m);
}

static int report_rounding(ws_task *task)
{
    *(int *)ws_result(task) = fegetround();
    return fesetround(FE_TOWARDZERO);
}

TEST(a_local_job_has_the_floating_point_modes_of_its_submitter)
{
    static const int modes[] = { FE_UPWARD, FE_DOWNWARD, FE_TONEAREST };
    struct model m = model_open(2);
    int seen = -1;
    ws_job job = WS_JOB(.result = &seen, .result_size = sizeof seen);
    const ws_entry entry = { .task = report_rounding, .result_size = sizeof seen };
    CHECK_EQ(ws_resolve_local(m.client, &entry, &job.callback), 0);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        fesetround(modes[i]);
        const int status = ws_parallel_for(m.client, &job), after = fegetround();
        fesetround(FE_TONEAREST);
        CHECK(status == 0 && seen == modes[i] && after == modes[i]);
    }
    model_close(&m);
}

TEST(random_graphs_of_both_kinds_match_a_serial_model)
{
    enum {
        NODES = 400
    };
    static ws_future *futures[NODES];
    static uint64_t results[NODES], expected[NODES];
    static int statuses[NODES];
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        const struct both both = resolve_both(&m, "weigh");
        uint64_t seed = workers;
        futures[0] = model_submit(&m, probed(&m, "gated", workers % 2, &(struct probe){ 0 }));
        for (size_t i = 1; i < NODES; i++) {
            ws_future *after[4];
            const size_t count = test_random(&seed, 5);
            const int64_t own = test_random(&seed, 80) ? (int64_t)i : -(int64_t)i;
            expected[i] = (uint64_t)own;
            results[i] = statuses[i] = 0;
            for (size_t j = 0; j < count; j++) {
                const size_t input = test_random(&seed, i);
                after[j] = futures[input];
                expected[i] += (j + 1) * expected[input];
                statuses[i] = statuses[i] ? statuses[i] : statuses[input];
            }
            statuses[i] = statuses[i] || own > 0 ? statuses[i] : (int)i;
            futures[i] = weigh(&m, both.ids[test_random(&seed, 2)], own, after, count, &results[i]);
            m.probe->gate |= i == NODES / 2;
        }
        for (size_t i = NODES; i-- > 0;) {
            CHECK_EQ(model_finish(futures[i]), statuses[i]);
            CHECK_EQ(results[i], statuses[i] ? 0 : expected[i]);
        }
        model_close(&m);
    }
}

/* Nobody waits on the futures in between, so the library has to carry each result across. */
TEST(a_chain_that_alternates_runs_while_the_program_only_polls)
{
    struct model m = model_open(2);
    const struct both both = resolve_both(&m, "weigh");
    for (size_t last_side = 0; last_side < 2; last_side++) {
        ws_future *last = model_submit(&m, MODEL_JOB(&m, "gated", 0));
        for (size_t i = 1; i <= 200; i++) {
            ws_future *next = weigh(&m, both.ids[i % 2], 1, &last, 1, NULL);
            ws_future_free(last);
            last = next;
        }
        uint64_t result = 0;
        const int64_t own = 1;
        ws_future *reported,
            *end = model_submit(&m, WS_JOB(.callback = both.ids[last_side], .args = &own,
                                           .args_size = sizeof own, .after = &last,
                                           .after_count = 1, .result = &result,
                                           .result_size = sizeof result, .flags = WS_NOTIFY));
        ws_future_free(last);
        struct pollfd ready = { .fd = ws_completion_fd(m.client), .events = POLLIN };
        m.probe->gate = 1;
        do
            CHECK_EQ(poll(&ready, 1, 60000), 1);
        while (ws_next_completed(m.client, &reported) == 0);
        CHECK(reported == end && model_finish(end) == 0 && result == 201);
    }
    model_close(&m);
}

TEST(cancelling_and_time_limits_pass_from_one_kind_to_the_other)
{
    struct model m = model_open(2);
    const struct both both = resolve_both(&m, "weigh");
    for (size_t side = 0; side < 2; side++) {
        ws_job endless = probed(&m, "leaves", side, &(struct probe){ .count = 1e7, .ns = 100000 });
        ws_future *loop = model_submit(&m, endless);
        ws_future *next = weigh(&m, both.ids[!side], 1, &loop, 1, NULL);
        ws_future *dropped = weigh(&m, both.ids[!side], 1, &loop, 1, NULL);
        CHECK(ws_cancel(dropped) == 0 && model_finish(dropped) == -ECANCELED);

        const int64_t own = 1;
        const ws_job impatient =
            WS_JOB(.callback = both.ids[!side], .args = &own, .args_size = sizeof own,
                   .after = &loop, .after_count = 1, .timeout_ms = 20);
        CHECK_EQ(ws_parallel_for(m.client, &impatient), -ETIME);

        size_t index;
        CHECK_EQ(ws_wait_any((ws_future *[]){ loop, next }, 2, 10, &index), -ETIMEDOUT);
        CHECK_EQ(ws_cancel(loop), 0);
        CHECK(model_finish(next) == -ECANCELED && model_finish(loop) == -ECANCELED);

        endless.timeout_ms = 20;
        loop = model_submit(&m, endless);
        CHECK_EQ(model_finish(weigh(&m, both.ids[!side], 1, &loop, 1, NULL)), -ETIME);
        CHECK_EQ(model_finish(loop), -ETIME);
    }
    model_close(&m);
}

TEST(a_local_job_outlives_the_daemon_and_the_next_one_goes_to_its_successor)
{
    struct model m = model_open(2);
    const struct both both = resolve_both(&m, "weigh");
    ws_future *lost = fixture_submit_gated(&m.fixture);
    ws_future *after_lost = weigh(&m, both.ids[LOCAL], 1, &lost, 1, NULL);
    ws_future *local = model_submit(&m, probed(&m, "gated", LOCAL, &(struct probe){ 0 }));
    uint64_t result = 0;
    ws_future *after_local = weigh(&m, both.ids[IN_DAEMON], 7, &local, 1, &result);

    daemon_kill(&m.fixture.daemon);
    CHECK_EQ(model_finish(after_lost), -ECONNRESET);
    CHECK_EQ(model_finish(lost), -ECONNRESET);
    m.fixture.daemon = daemon_start(.workers = 2);
    m.probe->gate = 1;
    CHECK(model_finish(after_local) == 0 && result == 7 && model_finish(local) == 0);
    model_close(&m);
}

TEST(disconnecting_cancels_a_graph_of_both_kinds)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    for (size_t side = 0; side < 2; side++) {
        struct model m = model_join(&daemon);
        const struct both both = resolve_both(&m, "weigh");
        ws_future *futures[4] = { model_submit(
            &m, probed(&m, "leaves", side, &(struct probe){ .count = 1e7, .ns = 100000 })) };
        for (size_t i = 1; i < COUNT_OF(futures); i++)
            futures[i] = weigh(&m, both.ids[(side + i) % 2], 1, &futures[i - 1], 1, NULL);
        ws_disconnect(m.client);
        for (size_t i = 0; i < COUNT_OF(futures); i++)
            CHECK_EQ(model_finish(futures[i]), -ECANCELED);
    }
    daemon_stop(&daemon);
}

TEST(a_full_queue_holds_up_only_the_job_that_is_waiting_for_room)
{
    const struct daemon daemon = daemon_start(.workers = 2, .arguments = "--client-jobs 1");
    test_setenv("WSD_MODE", "socket");
    struct model m = model_join(&daemon);
    const struct both both = resolve_both(&m, "weigh");
    ws_future *gated = fixture_submit_gated(&m.fixture);
    ws_future *local = model_submit(&m, probed(&m, "gated", LOCAL, &(struct probe){ 0 }));
    uint64_t result = 0;
    ws_future *dropped = weigh(&m, both.ids[IN_DAEMON], 1, &local, 1, NULL);
    ws_future *kept = weigh(&m, both.ids[IN_DAEMON], 2, &local, 1, &result);
    m.probe->gate = 1;
    CHECK_EQ(ws_wait(kept, 50), -ETIMEDOUT);
    CHECK_EQ(ws_parallel_for(m.client, &WS_JOB(.after = &kept, .after_count = 1, .timeout_ms = 10)),
             -ETIME);
    CHECK(ws_cancel(dropped) == 0 && model_finish(dropped) == -ECANCELED);
    fixture_open_gate(&m.fixture);
    CHECK(model_finish(kept) == 0 && result == 2);
    CHECK(model_finish(gated) == 0 && model_finish(local) == 0);
    ws_disconnect(m.client);
    daemon_stop(&daemon);
}

struct submitter {
    ws_client *client;
    ws_job job;
    _Atomic int rounds, last_status;
};

static int submit_until_refused(ws_task *task)
{
    struct submitter *submitter = ws_task_range(task, 0).data;
    int status;
    while ((status = ws_parallel_for(submitter->client, &submitter->job)) == 0)
        submitter->rounds++;
    submitter->last_status = status;
    return 0;
}

TEST(a_local_callback_may_submit_jobs_until_its_client_disconnects)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    for (size_t side = 0; side < 2; side++) {
        struct model m = model_join(&daemon);
        struct submitter submitter = { m.client,
                                       probed(&m, "leaves", side, &(struct probe){ .count = 9 }), 0,
                                       0 };
        submitter.job.timeout_ms = 60000;
        const ws_range range = WS_RANGE(&submitter, 1);
        ws_job outer = WS_JOB(.ranges = &range, .range_count = 1);
        const ws_entry entry = { .task = submit_until_refused, .range_count = 1 };
        CHECK_EQ(ws_resolve_local(m.client, &entry, &outer.callback), 0);
        CHECK_EQ(ws_submit(m.client, &outer, NULL), 0);
        CHECK_SOON(submitter.rounds > 100);
        ws_disconnect(m.client);
        CHECK_EQ(submitter.last_status, -ECANCELED);
    }
    daemon_stop(&daemon);
}

/* Returns the priority at which the daemon lists a job that was submitted with these fields. */
static int64_t listed_priority(const struct daemon *daemon, size_t side, int64_t priority,
                               uint64_t flags)
{
    CHECK_SOON(daemon_status(daemon->socket)->n_jobs == 0);
    struct model m = model_join(daemon);
    ws_job job = probed(&m, "leaves", side, &(struct probe){ .count = 1e7, .ns = 100000 });
    job.priority = priority;
    job.flags = flags;
    CHECK_EQ(ws_submit(m.client, &job, NULL), 0);
    const Wsd__Status *status;
    CHECK_SOON((status = daemon_status(daemon->socket))->n_jobs > 0);
    ws_disconnect(m.client);
    return status->jobs[0]->priority;
}

TEST(the_priority_variable_is_for_jobs_that_set_none)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    for (size_t side = 0; side < 2; side++) {
        test_setenv("WSD_PRIORITY", "batch");
        CHECK_EQ(listed_priority(&daemon, side, WS_NORMAL, 0), WS_BATCH);
        CHECK_EQ(listed_priority(&daemon, side, WS_URGENT, 0), WS_URGENT);
        CHECK_EQ(listed_priority(&daemon, side, WS_NORMAL, WS_KEEP_PRIORITY), WS_NORMAL);
        test_setenv("WSD_PRIORITY", "urgent");
        CHECK_EQ(listed_priority(&daemon, side, WS_NORMAL, 0), WS_URGENT);
        test_setenv("WSD_PRIORITY", "");
        CHECK_EQ(listed_priority(&daemon, side, WS_NORMAL, 0), WS_NORMAL);
    }
    daemon_stop(&daemon);
}

TEST(the_most_workers_hold_for_all_of_a_clients_jobs_together)
{
    const struct daemon daemon = daemon_start(.workers = 8);
    for (uint32_t most = 1; most <= 3; most += 2) {
        test_setenv("WSD_MAX_WORKERS", test_format("%u", most));
        struct model m = model_join(&daemon);
        const struct both both = resolve_both(&m, "leaves");
        ws_job job = MODEL_JOB(&m, "leaves", .count = 300, .ns = 100000);
        /* The sides of each round's three jobs are its bits. */
        for (unsigned round = 0; round < 8; round++) {
            ws_future *futures[3];
            for (size_t i = 0; i < COUNT_OF(futures); i++) {
                job.callback = both.ids[round >> i & 1];
                futures[i] = model_submit(&m, job);
            }
            for (size_t i = 0; i < COUNT_OF(futures); i++)
                CHECK_EQ(model_finish(futures[i]), 0);
            CHECK_EQ(ws_parallel_for(m.client, &job), 0);
        }
        CHECK_EQ(m.probe->total, 8 * 4 * 300);
        CHECK(m.probe->most_running <= most);
        ws_disconnect(m.client);
    }
    daemon_stop(&daemon);
}

static int must_not_run(int64_t begin, int64_t end, void *argument)
{
    (void)begin, (void)end, (void)argument;
    _exit(2);
}

TEST(a_bad_variable_is_an_error_that_names_it)
{
    static const char *const cases[][2] = {
        { "WSD_PRIORITY", "high" },   { "WSD_PRIORITY", "1" },      { "WSD_PRIORITY", "\033[2J" },
        { "WSD_MAX_WORKERS", "0" },   { "WSD_MAX_WORKERS", "-1" },  { "WSD_MAX_WORKERS", "2x" },
        { "WSD_MAX_WORKERS", "1.5" }, { "WSD_MAX_WORKERS", "all" },
    };
    test_setenv("WSD_SOCKET", "socket");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_setenv(cases[i][0], cases[i][1]);
        ws_client *client;
        CHECK_FAILS(ws_connect(NULL, &client), -EINVAL, cases[i][0]);
        CHECK(!strchr(ws_last_error(), '\033'));
        IN_CHILD()
            NEED(ws_loop(0, 1, must_not_run, NULL) == -EINVAL &&
                 strstr(ws_last_error(), cases[i][0]));
        test_setenv(cases[i][0], NULL);
    }
}
