#include "tests/support/trials.h"

#define MAX_ITEMS 20000
#define CHAIN     6

static int init(struct trials *t, ws_client *client, uint64_t seed, __typeof__(ws_resolve) *resolve)
{
    *t = (struct trials){ .client = client, .seed = seed };
    const struct {
        const char *module, *name;
        ws_callback_id *id;
    } wanted[] = {
        { CALLBACKS, "increment", &t->increment },
        { MODEL, "compose", &t->compose },
        { MODEL, "leaves_nested", &t->leaves_nested },
        { MODEL, "relay", &t->relay },
        { MODEL, "weigh", &t->weigh },
        { UNRULY, "hog_loop", &t->hog_loop },
        { UNRULY, "misbehave_in_fork", &t->misbehave_in_fork },
    };
    int r = 0;
    for (size_t i = 0; r == 0 && i < COUNT_OF(wanted); i++)
        r = resolve(client, wanted[i].module, wanted[i].name, wanted[i].id);
    t->probe = ws_alloc(client, sizeof *t->probe);
    t->items = ws_alloc(client, MAX_ITEMS * sizeof *t->items);
    return r ? r : t->probe && t->items ? 0 : -ENOMEM;
}

int trials_init(struct trials *t, ws_client *client, uint64_t seed)
{
    return init(t, client, seed, ws_resolve);
}

int trials_init_local(struct trials *t, ws_client *client, uint64_t seed)
{
    return init(t, client, seed, resolve_locally);
}

static int64_t pick(struct trials *t, uint64_t limit)
{
    return (int64_t)test_random(&t->seed, limit);
}

static ws_job any_job(struct trials *t, ws_callback_id callback, const ws_range *range)
{
    return WS_JOB(.callback = callback, .end = pick(t, MAX_ITEMS), .ranges = range,
                  .range_count = range != NULL, .priority = pick(t, 3) - 1,
                  .max_workers = pick(t, 8) == 0, .flags = pick(t, 2) ? WS_OFFLOAD : 0);
}

static int run(struct trials *t, const ws_job *job)
{
    if (pick(t, 2))
        return ws_parallel_for(t->client, job);
    ws_future *future;
    const int r = ws_submit(t->client, job, &future);
    return r ? r : model_finish(future);
}

static int verdict(int status, bool is_right)
{
    return status == 0 && !is_right ? TRIAL_WRONG : status;
}

static int try_loop(struct trials *t)
{
    memset(t->items, 0, MAX_ITEMS * sizeof *t->items);
    const ws_range range = WS_RANGE(t->items, MAX_ITEMS);
    const ws_job job = any_job(t, t->increment, &range);
    const int r = run(t, &job);
    for (int64_t i = 0; i < MAX_ITEMS; i++)
        if (t->items[i] > (i < job.end) || (r == 0 && t->items[i] != (i < job.end)))
            return TRIAL_WRONG;
    return r;
}

static int try_reduction(struct trials *t)
{
    struct affine result, expected = { 1, 0 };
    ws_job job = any_job(t, t->compose, NULL);
    job.result = &result;
    job.result_size = sizeof result;
    for (int64_t i = 0; i < job.end; i++)
        affine_then(&expected, affine_of((uint64_t)i));
    const int r = run(t, &job);
    return verdict(r, r == 0 && memcmp(&result, &expected, sizeof result) == 0);
}

static int try_forks_and_follow_ups(struct trials *t)
{
    const ws_range range = WS_RANGE(t->probe, 1);
    *t->probe = (struct probe){ .count = 1 + pick(t, 300), .ns = (uint64_t)pick(t, 20000) };
    const ws_job job = any_job(t, t->leaves_nested, &range);
    const int r = run(t, &job);
    return verdict(r, t->probe->total == 3 * t->probe->count && !t->probe->faults);
}

struct stream {
    int64_t count, sent, received;
};

static int send_index(void *state, ws_range *item)
{
    struct stream *stream = state;
    *item = WS_RANGE(&stream->sent, 1);
    return ++stream->sent < stream->count;
}

/* Each item comes back twice: as its index, and as itself. */
static int receive_index(void *state, const void *data, size_t size)
{
    const int64_t expected = ((struct stream *)state)->received++ / 2;
    return size == sizeof expected && memcmp(data, &expected, size) == 0 ? 0 : TRIAL_WRONG;
}

static int try_foreach(struct trials *t)
{
    const ws_range range = WS_RANGE(t->probe, 1);
    *t->probe = (struct probe){ .inner = 1 };
    ws_job job = any_job(t, t->relay, &range);
    struct stream stream = { job.end, -1, 0 };
    job.sink = receive_index;
    job.sink_state = &stream;
    const int r = ws_parallel_foreach(t->client, &job, send_index, &stream);
    return verdict(r, stream.received == 2 * stream.count && t->probe->total == stream.count);
}

static int try_graph(struct trials *t)
{
    ws_future *futures[CHAIN] = { 0 };
    uint64_t expected[CHAIN] = { 0 }, result = 0;
    int r = 0;
    for (size_t i = 0; r == 0 && i < CHAIN; i++) {
        const int64_t own = pick(t, 1000);
        ws_job job = any_job(t, t->weigh, NULL);
        job.args = &own;
        job.args_size = job.result_size = sizeof own;
        job.result = i == CHAIN - 1 ? &result : NULL;
        job.after = futures;
        job.after_count = (uint64_t)pick(t, i + 1);
        expected[i] = (uint64_t)own;
        for (size_t j = 0; j < job.after_count; j++)
            expected[i] += (j + 1) * expected[j];
        r = ws_submit(t->client, &job, &futures[i]);
    }
    if (r == 0 && (r = ws_wait(futures[CHAIN - 1], -1)) == 0)
        r = verdict(r, result == expected[CHAIN - 1]);
    for (size_t i = 0; i < CHAIN; i++)
        ws_future_free(futures[i]);
    return r;
}

static int expect(int status, int expected)
{
    return status == expected ? 0 : verdict(status, false);
}

static int try_cancelling(struct trials *t)
{
    const ws_range range = WS_RANGE(t->probe, 1);
    *t->probe = (struct probe){ .ns = 1000 };
    ws_job job = any_job(t, t->hog_loop, &range);
    job.end = INT32_MAX;
    ws_future *future;
    const int r = ws_submit(t->client, &job, &future);
    if (r != 0)
        return r;
    ws_wait(future, (int)pick(t, 3));
    ws_cancel(future);
    return expect(model_finish(future), -ECANCELED);
}

int trials_run_one(struct trials *t)
{
    static int (*const kinds[])(struct trials *) = {
        try_loop, try_reduction, try_forks_and_follow_ups, try_foreach, try_graph, try_cancelling,
    };
    return kinds[pick(t, COUNT_OF(kinds))](t);
}

int trials_run_wreck(struct trials *t)
{
    const ws_range range = WS_RANGE(t->probe, 1);
    *t->probe = (struct probe){ .count = 100,
                                .inner = pick(t, 100),
                                .ns = 5000,
                                .value = MISDEED_SEGFAULT + (int32_t)pick(t, MISDEED_SLEEP) };
    ws_job job = any_job(t, t->misbehave_in_fork, &range);
    const bool is_endless = t->probe->value >= MISDEED_SPIN;
    job.timeout_ms = is_endless ? 20 : 0;
    return expect(run(t, &job), is_endless ? -ETIME : -EFAULT);
}
