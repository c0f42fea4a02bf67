#include "libclient/future.h"

#include <string.h>

static ws_future *future_at(struct list *link)
{
    return CONTAINER_OF(link, ws_future, link);
}

void future_settle(ws_future *future, int status, const struct error *error)
{
    if (!future->settled) {
        future->settled = true;
        future->status = status;
        future->message = status ? strdup(error->text) : NULL;
    }
    if (!future->waiters)
        call_release(future->client, &future->call);
}

static bool settle_if_ended(ws_future *future)
{
    if (!future->settled && !call_has_ended(&future->call))
        return false;
    struct error error;
    future_settle(future, future->settled ? 0 : call_outcome(&future->call, 0, &error), &error);
    return true;
}

void future_destroy(ws_future *future)
{
    if (future->client)
        call_release(future->client, &future->call);
    list_unlink(&future->link);
    free(future->message);
    free(future);
}

/* In rotation, so that a long job at the front hides none behind it. */
void futures_reap(ws_client *client, size_t most)
{
    const ws_future *first_kept = NULL;
    for (; most && !list_is_empty(&client->orphans); most--) {
        ws_future *future = future_at(client->orphans.next);
        if (future == first_kept)
            return;
        list_unlink(&future->link);
        if (settle_if_ended(future)) {
            future_destroy(future);
        } else {
            list_append(&client->orphans, &future->link);
            first_kept = first_kept ? first_kept : future;
        }
    }
}

/* Its buffers must not be wiped as it lets go of them, since its job may still be reading. */
static void abandon(ws_future *future)
{
    future->call.held_count = 0;
    if (!settle_if_ended(future))
        future_settle(future, -ECANCELED,
                      &(struct error){ "the client disconnected before the job ended" });
    list_unlink(&future->link);
    future->client = NULL;
}

void futures_abandon(ws_client *client)
{
    if (!list_is_empty(&client->futures))
        link_drain(&client->link);
    list_for_each(node, &client->futures)
        abandon(future_at(node));
    list_for_each(node, &client->orphans) {
        abandon(future_at(node));
        future_destroy(future_at(node));
    }
}

static int report(const ws_future *future, struct error *error)
{
    return future->status ? fail(error, future->status, "%s", wire_string(future->message)) : 0;
}

/* Needs the client's lock, and drops it while it waits. */
static int await(ws_future *future, int timeout_ms, struct error *error)
{
    ws_client *client = future->client;
    struct call *call = &future->call;
    future->waiters++;
    pthread_mutex_unlock(&client->lock);

    const uint64_t now = now_ns();
    const uint64_t deadline =
        timeout_ms < 0 ? NO_DEADLINE : now + (uint64_t)timeout_ms * MILLISECOND;
    const uint64_t spin_ns = timeout_ms ? call_spin_ns(client, call, now) : 0;
    const int r =
        spin_ns && slot_spin(call->slot, spin_ns) ? 0 : call_await(client, call, deadline, error);

    pthread_mutex_lock(&client->lock);
    future->waiters--;
    if (!settle_if_ended(future) && r == -ECONNRESET)
        future_settle(future, r, error);
    return r;
}

int ws_wait(ws_future *future, int timeout_ms)
{
    struct error *error = thread_error();
    if (!future)
        return fail(error, -EINVAL, "the future is NULL");
    ws_client *client = future->client;
    if (!client)
        return report(future, error);
    int r = handle_check(client, error);
    if (r < 0)
        return r;

    pthread_mutex_lock(&client->lock);
    if (!settle_if_ended(future))
        r = await(future, timeout_ms, error);
    if (future->settled)
        r = report(future, error);
    else if (r == -ETIMEDOUT)
        error_format(error, "the job did not end in %d ms, and goes on", timeout_ms);
    else
        error_format(error, "a signal ended the wait, and the job goes on");
    pthread_mutex_unlock(&client->lock);
    return r;
}

void ws_future_free(ws_future *future)
{
    if (!future)
        return;
    ws_client *client = future->client;
    struct error ignored;
    if (!client) {
        future_destroy(future);
    } else if (handle_check(client, &ignored) == 0) {
        pthread_mutex_lock(&client->lock);
        list_unlink(&future->link);
        if (settle_if_ended(future))
            future_destroy(future);
        else
            list_append(&client->orphans, &future->link);
        pthread_mutex_unlock(&client->lock);
    }
}
