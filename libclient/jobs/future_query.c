#include "libclient/jobs/future_query.h"

#include "libclient/handle/cancellation.h"
#include "libclient/jobs/held.h"

int future_call(ws_future *future, Wsd__Request *request, Wsd__Reply__BodyCase expected,
                Wsd__Reply **out, bool is_brief, struct error *error)
{
    ws_client *client = future->client;
    pthread_mutex_lock(&client->lock);
    struct session *session =
        future->known_to == client->session->serial ? session_ref(client->session) : NULL;
    pthread_mutex_unlock(&client->lock);
    if (!session)
        return fail(error, -ECONNRESET, "the job's daemon went away");
    const uint64_t limit_ns =
        is_brief ? connection_brief_limit(&session->connection) : future->call.limit_ns;
    const int r =
        connection_call(&session->connection, request, -1, expected, out, limit_ns, error);
    HOLD_LOCK(&client->lock);
    if (r == -ETIME)
        future->last_post = connection_ping(&session->connection);
    session_unref(session);
    return r == -ESHUTDOWN ? -ECONNRESET : r;
}

int future_ask(ws_future *future, Wsd__Request__BodyCase kind, Wsd__Reply__BodyCase expected,
               Wsd__Reply **out, bool is_brief, struct error *error)
{
    Wsd__JobName name = WSD__JOB_NAME__INIT;
    WIRE_SET(&name, name, future->name);
    Wsd__Request *request = REQUEST(CANCEL, cancel, &name);
    request->body_case = kind; /* The bodies are a union. */
    return future_call(future, request, expected, out, is_brief, error);
}

int future_has_ended(ws_future *future, struct error *error)
{
    int r = future_check(future, error);
    if (r < 0 || !future->client)
        return r < 0 ? r : 1;
    HOLD_LOCK(&future->client->lock);
    return future_settle_if_ended(future);
}

int future_wait_uninterrupted(ws_future *future, int timeout_ms)
{
    int r;
    while ((r = ws_wait(future, timeout_ms)) == -EINTR)
        continue;
    return r;
}

int ws_cancel(ws_future *future)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = future_has_ended(future, error);
    if (r < 0 || !future->client)
        return MIN(r, 0);
    pthread_mutex_lock(&future->client->lock);
    copies_disregard(&future->client->heap, future->call.copies);
    const bool is_in_daemon = !future->held && !future->settled;
    if (future->held)
        held_job_cancel(future, -ECANCELED);
    pthread_mutex_unlock(&future->client->lock);
    if (is_in_daemon)
        r = future_ask(future, WSD__REQUEST__BODY_CANCEL, WSD__REPLY__BODY__NOT_SET, NULL, true,
                       error);
    /* -ETIME is no failure, since a stopped daemon will read the request when it continues. */
    return r > 0 || r == -ECONNRESET || r == -ETIME ? 0 : r;
}

static uint64_t count_done_locally(const ws_future *future)
{
    HOLD_LOCK(&future->client->lock);
    if (future->held)
        return atomic_load_explicit(&future->held->job.base.done, memory_order_relaxed);
    return future->status ? future->done : future->call.indices;
}

int ws_progress(ws_future *future, uint64_t *done, uint64_t *total)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = done && total ? future_has_ended(future, error)
                          : fail(error, -EINVAL, "`done` or `total` is NULL");
    if (r < 0)
        return r;
    *total = future->call.indices;
    *done = r > 0 && future->status == 0 ? *total : 0;
    if (*done == *total || !future->client || future->client->is_inline)
        return 0;
    if (future->call.is_local) {
        *done = count_done_locally(future);
        return 0;
    }
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    r = future_ask(future, WSD__REQUEST__BODY_GET_PROGRESS, WSD__REPLY__BODY_PROGRESS, &reply, true,
                   error);
    if (r == -ETIME)
        return fail(error, -ETIMEDOUT, "the daemon does not answer; is it stopped?");
    if (r == 0)
        *done = reply->progress->done;
    if (r == -ECONNRESET && future_has_ended(future, error) > 0 && future->status == 0)
        *done = *total;
    return r == -ECONNRESET ? 0 : r;
}
