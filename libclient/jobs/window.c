#include "libclient/jobs/window.h"

#include "libclient/handle/cancellation.h"
#include "libclient/jobs/future_query.h"
#include "libclient/jobs/stream_io.h"
#include "libclient/jobs/submit.h"

/*
 * What a batch should cost. It is long enough to hide the caller's wake-up, and short enough that
 * the last batch does not keep the caller waiting.
 */
#define BATCH_TARGET_NS (500 * MICROSECOND)

#define BATCH_BYTES        (256U << 10)
#define BATCHES_PER_WORKER 4

/* One place in the window. Its buffers are reused, and grow when they prove too small. */
struct window_batch {
    struct records items;
    ws_range output;
    /* The items that are still to be run: their first index, their number, and where they start. */
    int64_t first;
    uint64_t count;
    size_t offset;

    ws_future *future;
    struct {
        uint64_t in_range, spilled; /* Bytes of output. */
        uint64_t items_left;        /* Only a daemon that lets batches end early sets this. */
    } result;
    uint8_t *spill; /* The output that spilled, once it has been fetched. */
};

static struct window_batch *batch_at(const struct window *window, uint64_t number)
{
    return &window->batches[number % window->size];
}

/*
 * Replaces a buffer that is smaller than `needed`, and loses its contents. The daemon is told of
 * the new buffer only when a batch that uses it is submitted, so that the batch's time limit
 * applies.
 */
static int grow(ws_client *client, void **buffer, size_t *size, size_t needed, struct error *error)
{
    if (*size >= needed)
        return 0;
    ws_free(client, *buffer);
    struct allocation *allocation;
    pthread_mutex_lock(&client->lock);
    const int r = heap_alloc(&client->heap, needed, 0, &allocation, error);
    *buffer = r == 0 ? allocation_data(allocation) : NULL;
    pthread_mutex_unlock(&client->lock);
    *size = r == 0 ? needed : 0;
    return r;
}

static int fetch_spill(struct window_batch *batch, struct error *error)
{
    const size_t size = batch->result.spilled;
    if (!size || batch->spill)
        return 0;
    if (batch->future->call.is_local) {
        batch->spill = batch->future->spill;
        batch->future->spill = NULL;
        return 0;
    }
    CLEANUP(freep) uint8_t *bytes = malloc(size);
    if (!bytes)
        return fail_memory(error);
    Wsd__ReadSpill read = WSD__READ_SPILL__INIT;
    WIRE_SET(&read, name, batch->future->name);
    Wsd__Request *request = REQUEST(READ_SPILL, read_spill, &read);
    for (read.has_offset = true; read.offset < size;) {
        CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
        const int r =
            future_call(batch->future, request, WSD__REPLY__BODY_SPILL, &reply, false, error);
        if (r < 0)
            return r;
        const ProtobufCBinaryData piece = reply->spill->data;
        if (piece.len == 0 || piece.len > size - read.offset)
            return fail(error, -EPROTO, "the daemon has lost a batch's output");
        memcpy(bytes + read.offset, piece.data, piece.len);
        read.offset += piece.len;
    }
    batch->spill = bytes;
    bytes = NULL;
    return 0;
}

/*
 * Waits for every batch under way, and fetches the spilled output of those that succeed. While that
 * output waits in the daemon, it counts against the client's quota.
 */
static int fetch_all_spills(const struct window *window, struct error *error)
{
    int r = 0;
    for (uint64_t number = window->delivered; r == 0 && number < window->sent; number++) {
        struct window_batch *batch = batch_at(window, number);
        if (batch->future && future_wait_uninterrupted(batch->future, -1) == 0)
            r = fetch_spill(batch, error);
    }
    return r;
}

static void forget_batch(struct window_batch *batch)
{
    ws_future_free(batch->future);
    free(batch->spill);
    batch->future = NULL;
    batch->spill = NULL;
}

static int submit_batch(const struct window *window, struct window_batch *batch,
                        struct error *error)
{
    const struct stream *stream = window->stream;
    const ws_range ranges[] = {
        WS_RANGE(batch->items.data + batch->offset, batch->items.used - batch->offset),
        batch->output,
    };
    const struct call_options options = stream_batch_options(stream);
    /*
     * If the job has a max_workers, the window has at most that many batches, and each may use one
     * worker. The result includes items_left only if the batch may end early.
     */
    const ws_job job =
        WS_JOB(.begin = batch->first, .end = batch->first + (int64_t)batch->count, .ranges = ranges,
               .range_count = 2, .result = &batch->result,
               .result_size = (options.flags & JOB_MAY_END_EARLY ? 3 : 2) * sizeof(uint64_t),
               .priority = stream->job.priority, .max_workers = stream->job.max_workers != 0,
               .flags = stream->job.flags & WS_KEEP_PRIORITY);
    forget_batch(batch);
    batch->result.items_left = 0;
    return submit_part(stream->client, &job, &options, &batch->future, error);
}

/*
 * Returns the index of the first item that a suspended stream has not run. Batches before `refused`
 * may have been refused too.
 */
static int64_t first_not_run(const struct window *window, const struct window_batch *refused)
{
    for (uint64_t number = window->delivered; number < window->sent; number++) {
        const struct window_batch *batch = batch_at(window, number);
        if (!batch->future || future_wait_uninterrupted(batch->future, -1) != 0)
            return batch->first;
    }
    return refused->first;
}

static int start_batch(struct window *window, struct window_batch *batch, struct error *error)
{
    int r = submit_batch(window, batch, error);
    if (r == -EDQUOT && (r = fetch_all_spills(window, error)) == 0)
        r = submit_batch(window, batch, error);
    while ((r == -ECANCELED || r == -ECONNRESET) && stream_was_suspended(window->stream)) {
        if ((r = stream_resume(window->stream, first_not_run(window, batch), error)) < 0)
            return r;
        r = submit_batch(window, batch, error);
    }
    window->batch_failed = r < 0;
    return r;
}

/*
 * Waits for a batch. If it went through the ring, a refusal for lack of quota shows only now, and
 * the batch is then sent again.
 */
static int await_batch(struct window *window, struct window_batch *batch, struct error *error)
{
    int r = future_wait_uninterrupted(batch->future, -1);
    if (r == -EDQUOT && (r = fetch_all_spills(window, error)) == 0 &&
        (r = start_batch(window, batch, error)) == 0)
        r = future_wait_uninterrupted(batch->future, -1);
    window->batch_failed = r != 0;
    return r;
}

static int deliver(const struct window *window, struct window_batch *batch, struct error *error)
{
    const ws_job *job = &window->stream->job;
    const size_t used = MIN(batch->result.in_range, batch->output.size);
    const size_t spilled = job->sink ? batch->result.spilled : 0;
    int r = spilled ? fetch_spill(batch, error) : 0;
    if (r == 0)
        r = sink_records(job, (struct records){ batch->output.data, used, 0 }, error);
    if (r != 0 || !spilled)
        return r;
    r = sink_records(job, (struct records){ batch->spill, spilled, 0 }, error);
    return r ? r
             : grow(window->stream->client, &batch->output.data, &batch->output.size,
                    2 * (used + spilled), error);
}

/*
 * Sizes later batches by what this one cost. A batch gets no more than one worker's share of the
 * input so far, so that a short input is spread over the workers too.
 */
static void resize_batches(struct window *window, const struct window_batch *batch,
                           uint64_t items_run)
{
    const uint64_t most = window->stream->job.max_prefetch;
    uint64_t size = items_run * BATCH_TARGET_NS / MAX(batch->future->cpu_ns, 1);
    size = MIN(size, (uint64_t)window->next_index / window->workers);
    window->batch_size = MAX(most ? MIN(size, most) : size, 1);
}

static void skip_items(struct window_batch *batch, uint64_t count)
{
    struct records items = { batch->items.data, batch->items.used, batch->offset };
    for (uint64_t i = 0; i < count; i++)
        records_read(&items, &(ws_range){ 0 });
    batch->offset = items.used;
    batch->first += (int64_t)count;
    batch->count -= count;
}

/* Waits until all of the batch's items have run, and delivers their output. */
static int finish_batch(struct window *window, struct window_batch *batch, struct error *error)
{
    for (;;) {
        int r = await_batch(window, batch, error);
        if (r != 0 || (r = deliver(window, batch, error)) != 0)
            return r;
        if (batch->result.items_left >= batch->count)
            return fail(error, -EPROTO, "the daemon has run none of a batch's items");
        const uint64_t items_run = batch->count - batch->result.items_left;
        resize_batches(window, batch, items_run);
        if (items_run == batch->count)
            return 0;
        skip_items(batch, items_run);
        if ((r = start_batch(window, batch, error)) != 0)
            return r;
    }
}

/* Takes the output of the batches that have ended, and waits until at most `most` are under way. */
static int collect(struct window *window, size_t most, struct error *error)
{
    for (; window->delivered < window->sent; window->delivered++) {
        struct window_batch *batch = batch_at(window, window->delivered);
        if (window->sent - window->delivered <= most && !future_has_ended(batch->future, error))
            return 0;
        const int r = finish_batch(window, batch, error);
        if (r != 0)
            return r;
        forget_batch(batch);
        batch->count = batch->offset = batch->items.used = 0;
    }
    return 0;
}

/* Sends the open batch unless it is empty, and then collects batches down to `most`. */
static int send_batch(struct window *window, size_t most, struct error *error)
{
    DISABLE_CANCELLATION;
    struct window_batch *batch = batch_at(window, window->sent);
    if (batch->count) {
        batch->first = window->next_index - (int64_t)batch->count;
        int r = grow(window->stream->client, &batch->output.data, &batch->output.size,
                     window->stream->job.sink ? 2 * BATCH_BYTES : 0, error);
        if (r < 0 || (r = start_batch(window, batch, error)) < 0)
            return r;
        window->sent++;
    }
    return collect(window, most, error);
}

/* Sends the open batch, and makes sure that the next has room for an item of this size. */
static int make_room(struct window *window, size_t size, struct error *error)
{
    DISABLE_CANCELLATION;
    int r = send_batch(window, window->size - 1, error);
    struct window_batch *batch = batch_at(window, window->sent);
    void *buffer = batch->items.data;
    if (r == 0)
        r = grow(window->stream->client, &buffer, &batch->items.size,
                 MAX(record_space(size), BATCH_BYTES), error);
    batch->items.data = buffer;
    return r;
}

int window_add(struct window *window, ws_range item, struct error *error)
{
    struct window_batch *batch = batch_at(window, window->sent);
    if (!records_write(&batch->items, item.data, item.size)) {
        const int r = make_room(window, item.size, error);
        if (r != 0)
            return r;
        batch = batch_at(window, window->sent);
        records_write(&batch->items, item.data, item.size);
    }
    window->next_index++;
    return ++batch->count >= window->batch_size || batch->items.used >= BATCH_BYTES
               ? send_batch(window, window->size - 1, error)
               : 0;
}

int window_flush(struct window *window, struct error *error)
{
    return send_batch(window, 0, error);
}

int window_init(struct window *window, struct stream *stream, struct error *error)
{
    *window = (struct window){ .stream = stream, .batch_size = 1 };
    window->workers = (uint32_t)ws_worker_count(stream->client);
    window->size = (size_t)BATCHES_PER_WORKER * window->workers;
    if (stream->job.max_workers)
        window->size = MIN(window->size, stream->job.max_workers);
    window->batches = calloc(window->size, sizeof *window->batches);
    return window->batches ? 0 : fail_memory(error);
}

void window_deinit(struct window *window)
{
    for (size_t i = 0; window->batches && i < window->size; i++) {
        forget_batch(&window->batches[i]);
        ws_free(window->stream->client, window->batches[i].items.data);
        ws_free(window->stream->client, window->batches[i].output.data);
    }
    free(window->batches);
}
