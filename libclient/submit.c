#include "libclient/submit.h"

#include "libclient/batch.h"
#include "libclient/future.h"
#include "libclient/inline.h"

/* Below the daemon's limit by enough for the ring and blocking calls, which are never refused. */
#define MAX_QUEUED 250000
static_assert(MAX_QUEUED + 8 * CHANNEL_SLOTS < JOB_MAX_ACTIVE, "see above");

struct submission {
    ws_client *client;
    const ws_job *jobs;
    size_t count;
    const struct purpose *purpose;
    uint32_t max_queued;
    struct order *orders;
};

static const ws_job *job_at(const struct submission *submission, size_t index)
{
    const ws_job *jobs = submission->jobs;
    return index ? (const void *)((const char *)jobs + index * jobs->struct_size) : jobs;
}

static ws_future *future_of(const struct order *order)
{
    return CONTAINER_OF(order->call, ws_future, call);
}

static int fail_full(struct error *error)
{
    return fail(error, -EAGAIN, "the client would have over %d jobs queued; wait for some to end",
                MAX_QUEUED);
}

static int take_ticket(const struct submission *submission, struct ticket *ticket,
                       struct error *error)
{
    struct link *link = &submission->client->link;
    int r = link_expect(link, ticket, submission->max_queued);
    if (r == -EAGAIN) {
        link_drain(link, error);
        r = link_expect(link, ticket, submission->max_queued);
    }
    if (r == -EAGAIN)
        return fail_full(error);
    return r < 0 ? fail_memory(error) : 0;
}

/* These three need the client's lock. */

static int prepare(const struct submission *submission, size_t index, struct error *error)
{
    ws_client *client = submission->client;
    const ws_job *job = job_at(submission, index);
    struct order *order = &submission->orders[index];
    ws_future *future;
    int r = future_new(client, &future, error);
    if (r < 0)
        return r;
    r = call_prepare(client, job, submission->purpose, &future->call, order, error);
    if (r == 0) {
        order->spec.name = future->name;
        future->user_data = job->user_data;
        if (job->flags & WS_NOTIFY)
            future_want_notice(future);
        if (order->ticket && !client->is_inline)
            r = take_ticket(submission, order->ticket, error);
    }
    if (r < 0)
        future_destroy(future);
    return r;
}

static void discard(const struct order *orders, size_t count)
{
    while (count--)
        future_destroy(future_of(&orders[count]));
}

static int prepare_all(const struct submission *submission, struct error *error)
{
    futures_reap(submission->client, 2 * submission->count);
    for (size_t i = 0; i < submission->count; i++) {
        const int r = prepare(submission, i, error);
        if (r < 0) {
            if (submission->count > 1)
                error_prefix(error, "job %zu: ", i);
            discard(submission->orders, i);
            return r;
        }
    }
    return 0;
}

static void run_inline(const struct submission *submission)
{
    for (size_t i = 0; i < submission->count; i++) {
        ws_future *future = future_of(&submission->orders[i]);
        struct error error;
        const int status = inline_run(job_at(submission, i), &submission->orders[i], NULL,
                                      &future->result, &error);
        pthread_mutex_lock(&submission->client->lock);
        future_settle(future, status, &error);
        pthread_mutex_unlock(&submission->client->lock);
    }
}

/* If the daemon fails after it has started some, the call stands and the rest carry the error. */
static int start_over_socket(ws_client *client, const struct order *orders, size_t count,
                             struct error *error)
{
    size_t first = 0, started;
    while (first < count && !orders[first].ticket)
        first++;
    const int r = first < count
                      ? batch_send(&client->link, orders + first, count - first, &started, error)
                      : 0;
    if (r == 0)
        return 0;

    pthread_mutex_lock(&client->lock);
    if (started == 0)
        discard(orders, count);
    for (size_t i = first + started; started && i < count; i++) {
        if (orders[i].ticket) {
            future_of(&orders[i])->never_started = true;
            future_settle(future_of(&orders[i]), r, error);
        }
    }
    pthread_mutex_unlock(&client->lock);
    return started ? 0 : r;
}

static void start_in_ring(ws_client *client, const struct order *orders, size_t count)
{
    bool offered = false;
    for (size_t i = 0; i < count; i++) {
        const struct call *call = orders[i].call;
        if (orders[i].ticket)
            continue;
        const struct offer offer = {
            .spec = &orders[i].spec,
            .args = orders[i].args,
            .expected_ns = call_expected_ns(call, true),
            .caller_seat = NO_SEAT,
            .waiter_seat = NO_SEAT,
        };
        ring_offer(&client->ring, call->slot, &offer);
        offered = true;
    }
    if (offered)
        ring_notify(&client->ring, NO_SEAT);
}

static int submit(struct submission submission, ws_future **out, struct error *error)
{
    ws_client *client = submission.client;
    const size_t count = submission.count;
    CLEANUP(freep) struct order *orders = submission.orders = malloc(count * sizeof *orders);
    if (!orders)
        return fail_memory(error);
    pthread_mutex_lock(&client->lock);
    int r = prepare_all(&submission, error);
    pthread_mutex_unlock(&client->lock);
    if (r == 0 && client->is_inline)
        run_inline(&submission);
    else if (r == 0)
        r = start_over_socket(client, orders, count, error);
    if (r < 0)
        return r;
    start_in_ring(client, orders, count);

    for (size_t i = 0; i < count; i++) {
        if (out)
            out[i] = future_of(&orders[i]);
        else
            ws_future_free(future_of(&orders[i]));
    }
    /* Last, because from then on another thread may take the future and free it. */
    for (size_t i = 0; out && i < count; i++)
        if (future_of(&orders[i])->notifies)
            notices_arm(&client->notices, &future_of(&orders[i])->notice);
    return 0;
}

int submit_part(ws_client *client, const ws_job *job, const struct purpose *purpose,
                ws_future **out, struct error *error)
{
    return submit((struct submission){ client, job, 1, purpose, UINT32_MAX, NULL }, out, error);
}

int ws_submit_batch(ws_client *client, const ws_job *jobs, size_t count, ws_future **out)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r == 0 && count > MAX_QUEUED)
        r = fail(error, -E2BIG, "a batch of %zu jobs is over the limit of %d", count, MAX_QUEUED);
    if (r == 0 && count)
        r = submit(
            (struct submission){ client, jobs, count, &(struct purpose){ 0 }, MAX_QUEUED, NULL },
            out, error);
    /* Not sooner, since `out` may be where the job's `after` points. */
    for (size_t i = 0; r < 0 && out && i < count; i++)
        out[i] = NULL;
    return r;
}

int ws_submit(ws_client *client, const ws_job *job, ws_future **out)
{
    return ws_submit_batch(client, job, 1, out);
}
