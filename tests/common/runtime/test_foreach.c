/* ws_parallel_foreach: items in, output and a reduction out, all in order. */
#include <signal.h>

#include "tests/support/model.h"

#define MAX_ITEM_SIZE (3 << 20)

/* An input whose items follow from their indices, and a check of what "relay" makes of it. */
struct source {
    struct model *model;
    int64_t count;
    size_t small, large; /* Every 50th item may be large. */
    int64_t flush_every;
    int64_t stall_at; /* Unless 0, callbacks stall for a while once this many items are given. */
    int last_word;    /* The iterator's. */
    int sink_value;   /* At the last item. */

    int64_t given, pieces, most_ahead;
    bool has_flushed, is_wrong;
    struct affine result;
};

static uint8_t noise[MAX_ITEM_SIZE + 256];

static ws_range item_at(const struct source *source, int64_t index)
{
    uint64_t seed = (uint64_t)index;
    const size_t most = index % 50 == 7 && source->large ? source->large : source->small;
    return WS_RANGE(noise + index % 251, most - test_random(&seed, most / 2 + 1));
}

static int64_t pieces_per_item(const struct source *source)
{
    return source->model->probe->inner ? source->model->probe->inner + 1 : 0;
}

static int next(void *state, ws_range *item)
{
    struct source *source = state;
    source->is_wrong |=
        source->has_flushed && source->pieces != source->given * pieces_per_item(source);
    source->has_flushed =
        source->flush_every && source->given % source->flush_every == 0 && !source->has_flushed;
    if (source->has_flushed)
        return WS_FLUSH;
    if (source->given == source->count)
        return source->last_word;
    if (source->given < 4096 || source->given % 1024 == 0)
        source->most_ahead = MAX(source->most_ahead, source->given - source->model->probe->total);
    if (source->stall_at && source->given == source->stall_at)
        source->model->probe->ns = now_ns() + 300 * MILLISECOND;
    *item = item_at(source, source->given++);
    return 1;
}

static int sink(void *state, const void *data, size_t size)
{
    struct source *source = state;
    if (!pieces_per_item(source))
        return -EPROTO;
    const int64_t index = source->pieces / pieces_per_item(source);
    const ws_range expected =
        source->pieces++ % pieces_per_item(source) ? item_at(source, index) : WS_RANGE(&index, 1);
    source->is_wrong |= size != expected.size || memcmp(data, expected.data, size) != 0;
    return index == source->count - 1 ? source->sink_value : 0;
}

static int run(struct source *source, ws_job job)
{
    for (uint64_t i = 0, seed = 1; !noise[sizeof noise - 1] && i < sizeof noise; i++)
        noise[i] = (uint8_t)(1 + test_random(&seed, 255));
    job.sink = sink;
    job.sink_state = source;
    job.result = &source->result;
    job.result_size = sizeof source->result;
    return ws_parallel_foreach(source->model->client, &job, next, source);
}

static void check_relayed(struct source *source, int64_t copies, uint64_t max_prefetch)
{
    struct model *m = source->model;
    ws_job job = MODEL_JOB(m, "relay", .inner = copies);
    job.max_prefetch = max_prefetch;
    CHECK_EQ(run(source, job), 0);
    CHECK(!source->is_wrong && m->probe->faults == 0);
    CHECK_EQ(m->probe->total, source->count);
    CHECK_EQ(source->pieces, source->count * pieces_per_item(source));
    CHECK(!max_prefetch || m->probe->most_running <= max_prefetch);

    struct affine expected = { 1, 0 };
    for (int64_t i = 0; i < source->count; i++)
        affine_then(&expected, affine_of(item_at(source, i).size));
    CHECK(memcmp(&source->result, &expected, sizeof expected) == 0);
}

TEST(random_streams_come_out_whole_and_in_order)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        uint64_t seed = workers;
        for (int round = 0; round < 30; round++) {
            struct source source = { &m,
                                     round < 3 ? round
                                               : (int64_t)test_random(&seed, 1U << round % 13),
                                     .small = test_random(&seed, 100) };
            source.flush_every = round % 4 ? 0 : 1 + (int64_t)test_random(&seed, 100);
            check_relayed(&source, round % 3, round % 5 ? 0 : test_random(&seed, 20));
        }
        model_close(&m);
    }
}

TEST(items_and_output_may_be_larger_than_a_batch)
{
    struct model m = model_open(2);
    check_relayed(&(struct source){ &m, 120, .small = 9, .large = MAX_ITEM_SIZE }, 2, 0);
    check_relayed(&(struct source){ &m, 12, .small = 900 }, 2000, 0);
    model_close(&m);
}

TEST(ten_million_items_are_not_read_far_ahead)
{
    struct model m = model_open(2);
    struct source source = { &m, test_is_quick() ? 500000 : 10000000, .small = 8,
                             .stall_at = 100000 };
    /*
     * The window has four batches for each worker, of at most 256 KiB each. A wide pool's batches
     * are made smaller, or its window would hold all the items.
     */
    check_relayed(&source, 0, daemon_is_wide() ? 2 * 16384 / WIDE_WORKERS : 0);
    CHECK(source.most_ahead <= 2 * 4 * 16384);
    CHECK(mode_is_inline() || m.probe->most_running > 100);
    model_close(&m);
}

TEST(the_iterator_waits_for_slow_callbacks)
{
    struct model m = model_open(2);
    const int64_t window = 4 * (int64_t)pool_size(2);
    struct source source = { &m, 8 * window, .small = 8, .stall_at = 1 };
    check_relayed(&source, 0, 1);
    CHECK(source.most_ahead <= window);
    model_close(&m);
}

TEST(each_partys_failure_ends_it_and_is_returned)
{
    struct model m = model_open(2);
    struct source source = { &m, 500, .last_word = -EIO };
    CHECK_FAILS(run(&source, MODEL_JOB(&m, "relay", .inner = 1)), -EIO, "the iterator returned");
    CHECK_EQ(source.result.multiplier, 0);
    source = (struct source){ &m, 500, .last_word = 3 };
    CHECK_FAILS(run(&source, MODEL_JOB(&m, "relay", 0)), -EINVAL, "the iterator returned 3");
    source = (struct source){ &m, 500, .sink_value = 6 };
    CHECK_FAILS(run(&source, MODEL_JOB(&m, "relay", .inner = 1)), 6, "the sink returned 6");

    /* These never run out of items, or of patience. */
    source = (struct source){ &m, .count = -1 };
    ws_job job = MODEL_JOB(&m, "leaves_each", .value = 42);
    CHECK_FAILS(ws_parallel_foreach(m.client, &job, next, &source), 42,
                "'leaves_each' returned 42");
    job = MODEL_JOB(&m, "leaves_each", 0);
    job.timeout_ms = 30;
    CHECK_EQ(ws_parallel_foreach(m.client, &job, next, &source), -ETIME);
    source = (struct source){ &m, 0, .last_word = WS_FLUSH };
    CHECK_EQ(ws_parallel_foreach(m.client, &job, next, &source), -ETIME);

    job = MODEL_JOB(&m, "leaves", 0);
    CHECK_FAILS(ws_parallel_foreach(m.client, &job, next, &source), -EINVAL, "needs an .each");
    model_close(&m);
}

TEST(a_foreach_may_come_after_other_jobs)
{
    struct model m = model_open(2);
    for (int64_t own = -7; own <= 7; own += 14) {
        ws_future *input = model_submit(&m, WS_JOB(.callback = model_resolve(&m, "weigh"),
                                                   .args = &own, .args_size = sizeof own));
        ws_job job = MODEL_JOB(&m, "relay", 0);
        job.after = &input;
        job.after_count = 1;
        CHECK_EQ(run(&(struct source){ &m, .count = 1 }, job), own < 0 ? 7 : 0);
        CHECK_EQ(m.probe->total, own < 0 ? 0 : 8);
        ws_future_free(input);
    }
    model_close(&m);
}

struct staller {
    struct model *model;
    int given;
    bool pool_was_free;
};

/* Gives an item per worker. It then stalls until they have run, and while others use the pool. */
static int give_and_stall(void *state, ws_range *item)
{
    (void)item;
    struct staller *staller = state;
    if (staller->given++ < 2)
        return 1;
    while (staller->model->probe->total < 2)
        usleep(100);
    staller->pool_was_free = sum_is_right(staller->model->fixture.daemon.socket);
    return 0;
}

TEST(a_short_input_is_spread_and_a_stalled_one_holds_no_worker)
{
    NOT_INLINE();
    struct model m = model_open(2);
    struct staller staller = { &m, 0, false };
    const ws_job job = MODEL_JOB(&m, "relay", 0);
    CHECK_EQ(ws_parallel_foreach(m.client, &job, give_and_stall, &staller), 0);
    CHECK(staller.pool_was_free && m.probe->most_running == 1);
    model_close(&m);
}

static int kill_daemon(void *model, ws_range *item)
{
    (void)item;
    const struct model *m = model;
    if (m->probe->total > 100)
        kill(m->fixture.daemon.pid, SIGKILL);
    return 1;
}

TEST(a_foreach_ends_when_the_daemon_dies)
{
    NOT_LOCAL();
    NOT_INLINE();
    struct model m = model_open(2);
    const ws_job job = MODEL_JOB(&m, "leaves_each", 0);
    CHECK_FAILS(ws_parallel_foreach(m.client, &job, kill_daemon, &m), -ECONNRESET, "went away");
    ws_disconnect(m.client);
}

static int idle(void *model, ws_range *item)
{
    (void)item;
    const struct model *m = model;
    shell(WSCTL " --socket %s cancel --pid %d", m->fixture.daemon.socket, getpid());
    return WS_FLUSH;
}

TEST(a_foreach_with_no_input_yet_can_be_cancelled)
{
    NOT_LOCAL();
    NOT_INLINE();
    struct model m = model_open(2);
    const ws_job job = MODEL_JOB(&m, "leaves_each", 0);
    CHECK_FAILS(ws_parallel_foreach(m.client, &job, idle, &m), -ECANCELED, "cancelled");
    model_close(&m);
}

static void ignore(int number)
{
    (void)number;
}

/* Between two items it says many times that there is none yet. */
static int dawdle(void *calls, ws_range *item)
{
    *item = WS_RANGE(noise, 1);
    const int64_t call = (*(int64_t *)calls)++;
    return call == 100000 ? 0 : call % 1000 ? WS_FLUSH : 1;
}

TEST(signals_cut_no_input_off)
{
    struct model m = model_open(2);
    ws_job job = MODEL_JOB(&m, "leaves_each", 0);
    job.timeout_ms = 600000;
    int64_t calls = 0;
    sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = ignore, .sa_flags = SA_RESTART }, NULL);
    timer_t timer;
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){ { 0, 200000 }, { 0, 200000 } }, NULL);
    const int status = ws_parallel_foreach(m.client, &job, dawdle, &calls);
    timer_delete(timer);
    CHECK_EQ(status, 0);
    CHECK_EQ(calls, 100001);
    model_close(&m);
}
