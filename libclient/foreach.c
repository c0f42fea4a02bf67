/*
 * A foreach is a stream, which is a job that holds what the batches share, and a job for each
 * batch. The caller keeps a window of batches under way and takes their output in order. So memory
 * is bounded, and a worker is given nothing that is not there yet.
 */
#include "libclient/inline.h"
#include "libclient/inquiry.h"
#include "libclient/submit.h"

/* What a batch should cost: enough to hide the caller's wake-up, yet little at the end. */
#define BATCH_TARGET_NS (500 * MICROSECOND)

#define BATCH_BYTES        (256U << 10)
#define BATCHES_PER_WORKER 4

/* One place in the window. Its buffers are reused, and grow when they prove too small. */
struct parcel {
    struct records items;
    ws_range output;
    uint64_t count;
    ws_future *future;
    uint64_t output_sizes[2]; /* In `output`, and spilled in the daemon. */
};

struct feed {
    ws_client *client;
    const ws_job *job;
    ws_future *stream;
    struct parcel *parcels;
    uint32_t workers;
    size_t window;
    uint64_t sent, retired; /* Batches. The one being filled is number `sent`. */
    int64_t next_index;
    uint64_t batch_size;
    bool batch_failed;
};

static int wait_out(ws_future *future, int timeout_ms)
{
    int r;
    while ((r = ws_wait(future, timeout_ms)) == -EINTR)
        continue;
    return r;
}

static int grow(ws_client *client, void **buffer, size_t *size, size_t needed)
{
    if (*size >= needed)
        return 0;
    ws_free(client, *buffer);
    *buffer = ws_alloc(client, needed);
    *size = *buffer ? needed : 0;
    return *buffer ? 0 : negative_errno();
}

static int fetch_spill(const struct parcel *parcel, struct records *spill, struct error *error)
{
    Wsd__ReadSpill read = WSD__READ_SPILL__INIT;
    WIRE_SET(&read, name, parcel->future->name);
    Wsd__Request *request = REQUEST(READ_SPILL, read_spill, &read);
    for (read.has_offset = true; read.offset < spill->size;) {
        CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
        const int r = future_call(parcel->future, request, WSD__REPLY__BODY_SPILL, &reply, error);
        if (r < 0)
            return r;
        const ProtobufCBinaryData piece = reply->spill->data;
        if (piece.len == 0 || piece.len > spill->size - read.offset)
            return fail(error, -EPROTO, "the daemon has lost a batch's output");
        memcpy(spill->data + read.offset, piece.data, piece.len);
        read.offset += piece.len;
    }
    return 0;
}

static int deliver(const struct feed *feed, struct parcel *parcel, struct error *error)
{
    const size_t used = MIN(parcel->output_sizes[0], parcel->output.size);
    const size_t spilled = parcel->output_sizes[1];
    int r = sink_records(feed->job, (struct records){ parcel->output.data, used, 0 }, error);
    if (r != 0 || !spilled || !feed->job->sink)
        return r;

    CLEANUP(freep) uint8_t *bytes = malloc(spilled);
    struct records spill = { bytes, spilled, 0 };
    r = bytes ? fetch_spill(parcel, &spill, error) : fail_memory(error);
    if (r == 0)
        r = sink_records(feed->job, spill, error);
    return r ? r
             : grow(feed->client, &parcel->output.data, &parcel->output.size, 2 * (used + spilled));
}

/* Never more than a worker's share of the input so far, so that a short one is spread too. */
static void resize_batches(struct feed *feed, const struct parcel *parcel)
{
    uint64_t size = parcel->count * BATCH_TARGET_NS / MAX(parcel->future->cpu_ns, 1);
    size = MIN(size, (uint64_t)feed->next_index / feed->workers);
    if (feed->job->max_prefetch)
        size = MIN(size, feed->job->max_prefetch);
    feed->batch_size = MAX(size, 1);
}

/* Takes the output of the batches that have ended, and waits until at most `most` are under way. */
static int retire(struct feed *feed, size_t most, struct error *error)
{
    for (; feed->retired < feed->sent; feed->retired++) {
        struct parcel *parcel = &feed->parcels[feed->retired % feed->window];
        if (feed->sent - feed->retired <= most && !future_has_ended(parcel->future, error))
            return 0;
        int r = wait_out(parcel->future, -1);
        feed->batch_failed = r != 0;
        if (r != 0 || (r = deliver(feed, parcel, error)) != 0)
            return r;
        resize_batches(feed, parcel);
        ws_future_free(parcel->future);
        parcel->future = NULL;
        parcel->count = parcel->items.used = 0;
    }
    return 0;
}

static struct parcel *open_parcel(const struct feed *feed)
{
    return &feed->parcels[feed->sent % feed->window];
}

/* Sends the open batch unless it is empty, and makes room for the next. */
static int send_batch(struct feed *feed, struct error *error)
{
    struct parcel *parcel = open_parcel(feed);
    if (!parcel->count)
        return 0;
    int r = grow(feed->client, &parcel->output.data, &parcel->output.size,
                 feed->job->sink ? 2 * BATCH_BYTES : 0);
    if (r < 0)
        return r;
    const ws_range ranges[] = { WS_RANGE(parcel->items.data, parcel->items.used), parcel->output };
    /* Under a limit, it is the window that keeps to it, and a batch must not add to that. */
    const ws_job batch =
        WS_JOB(.begin = feed->next_index - (int64_t)parcel->count, .end = feed->next_index,
               .ranges = ranges, .range_count = 2, .result = parcel->output_sizes,
               .result_size = sizeof parcel->output_sizes, .priority = feed->job->priority,
               .max_workers = feed->job->max_workers != 0);
    r = submit_part(feed->client, &batch, &(struct purpose){ .stream = feed->stream->name },
                    &parcel->future, error);
    feed->batch_failed = r < 0;
    if (r < 0)
        return r;
    feed->sent++;
    return retire(feed, feed->window - 1, error);
}

static int add_item(struct feed *feed, ws_range item, struct error *error)
{
    struct parcel *parcel = open_parcel(feed);
    if (!records_write(&parcel->items, item.data, item.size)) {
        int r = send_batch(feed, error);
        parcel = open_parcel(feed);
        void *buffer = parcel->items.data;
        if (r == 0)
            r = grow(feed->client, &buffer, &parcel->items.size,
                     MAX(record_space(item.size), BATCH_BYTES));
        parcel->items.data = buffer;
        if (r != 0)
            return r;
        records_write(&parcel->items, item.data, item.size);
    }
    feed->next_index++;
    return ++parcel->count >= feed->batch_size || parcel->items.used >= BATCH_BYTES
               ? send_batch(feed, error)
               : 0;
}

static int flush(struct feed *feed, struct error *error)
{
    const int r = send_batch(feed, error);
    return r ? r : retire(feed, 0, error);
}

static int feed_all(struct feed *feed, const struct iterator *iterator, struct error *error)
{
    for (;;) {
        ws_range item;
        const int got = iterator_next(iterator, &item, error);
        const int r = got < 0 ? got : got == 1 ? add_item(feed, item, error) : flush(feed, error);
        if (r != 0 || got == 0)
            return r;
        /* While there are no items there are no batches to fail, so the stream itself is asked. */
        if (got == WS_FLUSH && wait_out(feed->stream, 0) != -ETIMEDOUT)
            return 0;
    }
}

/* Takes what ended the feeding, and returns the status of the whole. */
static int close_stream(struct feed *feed, int r, struct error *error)
{
    const struct error cause = *error;
    const int asked =
        future_ask(feed->stream, r ? WSD__REQUEST__BODY_CANCEL : WSD__REQUEST__BODY_FINISH,
                   WSD__REPLY__BODY__NOT_SET, NULL, error);
    const int status = asked < 0 && asked != -ECONNRESET ? asked : wait_out(feed->stream, -1);
    if (r == 0 || (feed->batch_failed && status != -ECANCELED))
        return status;
    *error = cause;
    return r;
}

/* The stream needs its inputs before its first batch. It gets what is left of the time. */
static int await_inputs(ws_job *job, struct error *error)
{
    const uint64_t deadline =
        deadline_after(job->timeout_ms > 0 ? (uint64_t)job->timeout_ms : UINT64_MAX);
    for (size_t i = 0; job->after && i < MIN(job->after_count, WS_MAX_AFTER); i++) {
        size_t index;
        int r = -EINTR;
        for (uint64_t now; (r == -EINTR || r == -ETIMEDOUT) && (now = now_ns()) < deadline;)
            r = ws_wait_any(&job->after[i], 1,
                            (int)MIN(divide_up(deadline - now, MILLISECOND), INT32_MAX), &index);
        if (r == -EINTR || r == -ETIMEDOUT)
            return fail(error, -ETIME, "the job's timeout_ms ran out");
    }
    const uint64_t now = now_ns();
    if (job->timeout_ms > 0)
        job->timeout_ms = deadline > now ? (int64_t)divide_up(deadline - now, MILLISECOND) : 1;
    return 0;
}

static int run(ws_client *client, ws_job job, const struct iterator *iterator, struct error *error)
{
    struct feed feed = { .client = client, .job = &job, .batch_size = 1 };
    feed.workers = (uint32_t)ws_worker_count(client);
    feed.window = (size_t)BATCHES_PER_WORKER * feed.workers;
    if (job.max_workers)
        feed.window = MIN(feed.window, job.max_workers);
    job.flags &= ~(uint64_t)WS_NOTIFY;
    feed.parcels = calloc(feed.window, sizeof *feed.parcels);
    int r = feed.parcels ? await_inputs(&job, error) : fail_memory(error);
    if (r == 0)
        r = submit_part(client, &job, &(struct purpose){ .is_foreach = true }, &feed.stream, error);
    if (r == 0)
        r = close_stream(&feed, feed_all(&feed, iterator, error), error);

    ws_future_free(feed.stream);
    for (size_t i = 0; feed.parcels && i < feed.window; i++) {
        ws_future_free(feed.parcels[i].future);
        ws_free(client, feed.parcels[i].items.data);
        ws_free(client, feed.parcels[i].output.data);
    }
    free(feed.parcels);
    return r;
}

int ws_parallel_foreach(ws_client *client, const ws_job *job,
                        int (*next)(void *state, ws_range *item), void *state)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r == 0)
        r = next ? job_check_struct(job, error) : fail(error, -EINVAL, "the iterator is NULL");
    if (r < 0)
        return r;
    const struct iterator iterator = { next, state };
    if (client->is_inline)
        return inline_call(client, job, &iterator, error);
    ws_job own = *job;
    own.struct_size = sizeof own;
    return run(client, own, &iterator, error);
}
