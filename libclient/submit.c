/* Starting jobs without waiting: all are checked before any starts. */
#include "libclient/batch.h"
#include "libclient/future.h"

/* Below the daemon's limit by enough for the ring and blocking calls, which are never refused. */
#define MAX_QUEUED 250000
static_assert(MAX_QUEUED + 8 * CHANNEL_SLOTS < JOB_MAX_ACTIVE, "see above");

static ws_future *future_of(const struct order *order)
{
    return CONTAINER_OF(order->call, ws_future, call);
}

static int fail_full(struct error *error)
{
    return fail(error, -EAGAIN, "the client would have over %d jobs queued; wait for some to end",
                MAX_QUEUED);
}

static int take_ticket(ws_client *client, struct call *call, struct error *error)
{
    int r = link_expect(&client->link, &call->ticket, MAX_QUEUED);
    if (r == -EAGAIN) {
        link_drain(&client->link);
        r = link_expect(&client->link, &call->ticket, MAX_QUEUED);
    }
    if (r == -EAGAIN)
        return fail_full(error);
    return r < 0 ? fail_memory(error) : 0;
}

/* These three need the client's lock. */

static int prepare(ws_client *client, const ws_job *job, struct order *order, struct error *error)
{
    ws_future *future = calloc(1, sizeof *future);
    if (!future)
        return fail_memory(error);
    future->client = client;
    list_append(&client->futures, &future->link);
    int r = call_prepare(client, job, &future->call, order, error);
    if (r == 0 && !future->call.slot)
        r = take_ticket(client, &future->call, error);
    if (r < 0)
        future_destroy(future);
    return r;
}

static void discard(const struct order *orders, size_t count)
{
    while (count--)
        future_destroy(future_of(&orders[count]));
}

static int prepare_all(ws_client *client, const ws_job *jobs, struct order *orders, size_t count,
                       struct error *error)
{
    futures_reap(client, 2 * count);
    for (size_t i = 0; i < count; i++) {
        const ws_job *job = i ? (const void *)((const char *)jobs + i * jobs->struct_size) : jobs;
        const int r = prepare(client, job, &orders[i], error);
        if (r < 0) {
            if (count > 1)
                error_prefix(error, "job %zu: ", i);
            discard(orders, i);
            return r;
        }
    }
    return 0;
}

/* If the daemon fails after it has started some, the call stands and the rest carry the error. */
static int start_over_socket(ws_client *client, const struct order *orders, size_t count,
                             struct error *error)
{
    size_t first = 0, started;
    while (first < count && orders[first].call->slot)
        first++;
    const int r = first < count
                      ? batch_send(&client->link, orders + first, count - first, &started, error)
                      : 0;
    if (r == 0)
        return 0;

    pthread_mutex_lock(&client->lock);
    if (started == 0)
        discard(orders, count);
    for (size_t i = first + started; started && i < count; i++)
        if (!orders[i].call->slot)
            future_settle(future_of(&orders[i]), r, error);
    pthread_mutex_unlock(&client->lock);
    return started ? 0 : r;
}

static void start_in_ring(ws_client *client, const struct order *orders, size_t count)
{
    bool offered = false;
    for (size_t i = 0; i < count; i++) {
        const struct call *call = orders[i].call;
        if (!call->slot)
            continue;
        const struct offer offer = {
            .spec = &orders[i].spec,
            .args = orders[i].args,
            .expected_ns = forecast_ns(&call->callback->forecast.high, call->indices),
            .caller_seat = NO_SEAT,
            .waiter_seat = NO_SEAT,
        };
        ring_offer(&client->ring, call->slot, &offer);
        offered = true;
    }
    if (offered)
        ring_notify(&client->ring, NO_SEAT);
}

int ws_submit_batch(ws_client *client, const ws_job *jobs, size_t count, ws_future **out)
{
    struct error *error = thread_error();
    for (size_t i = 0; out && i < count; i++)
        out[i] = NULL;
    int r = handle_check(client, error);
    if (r < 0 || count == 0)
        return r;
    if (count > MAX_QUEUED)
        return fail(error, -E2BIG, "a batch of %zu jobs is over the limit of %d", count,
                    MAX_QUEUED);
    CLEANUP(freep) struct order *orders = malloc(count * sizeof *orders);
    if (!orders)
        return fail_memory(error);

    pthread_mutex_lock(&client->lock);
    r = prepare_all(client, jobs, orders, count, error);
    pthread_mutex_unlock(&client->lock);
    if (r == 0)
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
    return 0;
}

int ws_submit(ws_client *client, const ws_job *job, ws_future **out)
{
    return ws_submit_batch(client, job, 1, out);
}
