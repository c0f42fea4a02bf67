#include "libclient/handle/future.h"

#include <string.h>

#include "common/base/futex.h"
#include "common/base/text.h"
#include "libclient/handle/atfork.h"
#include "libclient/handle/cancellation.h"

#define OVERDUE_WAIT_NS    SECOND
#define LARGE_RESULT_SIZE  4096
#define RESTORE_PIECE_SIZE (WIRE_MAX_REQUEST_SIZE / 2)

static void tell_relay(ws_future *future)
{
    if (future->is_watched)
        notifications_post(&future->client->held.arrivals, &future->arrival);
}

static void on_reply(struct ticket *ticket)
{
    ws_future *future = CONTAINER_OF(ticket, ws_future, call.ticket);
    tell_relay(future);
    if (future->notifies_on_reply)
        notifications_post(&future->client->notifications, &future->notification);
}

static void on_proxy_reply(struct ticket *ticket)
{
    tell_relay(CONTAINER_OF(ticket, ws_future, proxy));
}

int future_new(ws_client *client, ws_future **out, struct error *error)
{
    if (client->names.count == JOB_MAX_PLACE)
        return fail(error, -EAGAIN, "the client has %d futures, which is the limit; free some",
                    JOB_MAX_PLACE);
    ws_future *future = calloc(1, sizeof *future);
    if (!future || table_add(&client->names, future, &future->name) < 0) {
        free(future);
        return fail_memory(error);
    }
    future->client = client;
    future->generation = atfork_generation();
    list_init(&future->notification.link);
    list_init(&future->end.edges);
    list_init(&future->watch_link);
    list_init(&future->arrival.link);
    list_append(&client->futures, &future->link);
    *out = future;
    return 0;
}

/* A held job's reply may come while it still counts as held, when ws_wait() would not find it. */
void future_listen(ws_future *future, bool notifies, bool is_held)
{
    future->notifies = notifies;
    future->notifies_on_reply = notifies && !is_held;
    future->call.ticket.on_reply = on_reply;
    future->proxy.on_reply = on_proxy_reply;
}

static void forget_proxy(ws_future *future)
{
    if (future->call.session)
        connection_forget(&future->call.session->connection, &future->proxy);
}

static bool is_over(const ws_future *future)
{
    const struct call *call = &future->call;
    return future->settled && (!call->is_overdue || !call->session || call_has_ended(call) ||
                               connection_has_ended(&call->session->connection));
}

/* Tells all that wait for a future which has just settled. */
static void announce(ws_future *future)
{
    ws_client *client = future->client;
    struct held_jobs *held = &client->held;
    if (future->notifies)
        notifications_post(&client->notifications, &future->notification);
    if (future->is_watched) {
        list_unlink(&future->watch_link);
        notifications_withdraw(&held->arrivals, &future->arrival);
    }
    if (future->waiters && held->sleepers) {
        held->settled_count++;
        futex_wake(&held->settled_count);
    }
    const ws_range result = { future->result, future->result ? future->call.result_size : 0, 0 };
    predecessor_end(
        &future->end,
        (struct job_outcome){ future->status, future->message, result, future->cpu_ns, 0 },
        future->on_ready);
}

void future_settle(ws_future *future, int status, const struct error *error)
{
    ws_client *client = future->client;
    if (!future->settled) {
        future->settled = true;
        future->status = status;
        future->message = status ? strdup(error->text) : NULL;
        announce(future);
    }
    if (future->waiters || !is_over(future))
        return;
    forget_proxy(future);
    (future->status ? call_destroy : call_release)(&client->heap, &future->call);
}

static void post_about(ws_future *future, Wsd__Request__BodyCase kind)
{
    Wsd__JobName name = WSD__JOB_NAME__INIT;
    WIRE_SET(&name, name, future->name);
    Wsd__Request *request = REQUEST(CANCEL, cancel, &name);
    request->body_case = kind; /* The bodies are a union. */
    if (future->known_to == future->client->session->serial)
        future->last_post = connection_post(&future->client->session->connection, request);
}

void future_post_cancel(ws_future *future)
{
    post_about(future, WSD__REQUEST__BODY_CANCEL);
}

void future_give_up(ws_future *future, const struct error *error)
{
    if (future_settle_if_ended(future))
        return;
    future_post_cancel(future);
    future->call.is_overdue = true;
    for (uint32_t i = 0; i < future->call.held_count; i++)
        future->call.held[i]->overdue_holders++;
    /* A kept call skips its checks when it is reused, so it would miss the overdue buffers. */
    handle_release_kept_calls(future->client);
    copies_end(&future->client->heap, &future->call.copies, false);
    future_settle(future, -ETIME, error);
}

static bool shares_with_overdue(const struct call *call)
{
    for (uint32_t i = 0; i < call->held_count; i++)
        if (call->held[i]->overdue_holders && !call->held[i]->region->readonly)
            return true;
    return false;
}

static void release_overdue(const struct list *futures)
{
    list_for_each(ws_future, future, futures, link)
        if (future->call.is_overdue)
            future_settle(future, 0, NULL);
}

int futures_await_overdue(ws_client *client, const struct call *call, struct error *error)
{
    for (uint64_t end = 0; shares_with_overdue(call);) {
        const uint64_t now = now_ns();
        end = end ? end : now + OVERDUE_WAIT_NS;
        if (now >= end)
            return fail(error, now >= call->limit_ns ? -ETIME : -EBUSY,
                        "a job that ran out of time may still write to one of these buffers, since "
                        "the daemon does not answer");
        struct session *session = session_ref(client->session);
        pthread_mutex_unlock(&client->lock);
        connection_drain(&session->connection, now + MILLISECOND);
        pthread_mutex_lock(&client->lock);
        session_unref(session);
        release_overdue(&client->futures);
        release_overdue(&client->freed_futures);
    }
    return 0;
}

int future_keep_result(ws_future *future, const void *result, struct error *error)
{
    if (!future->call.result_size)
        return 0;
    future->result = malloc(future->call.result_size);
    if (!future->result)
        return fail_memory(error);
    memcpy(future->result, result, future->call.result_size);
    return 0;
}

static int keep_outcome(ws_future *future, struct error *error)
{
    struct outcome outcome = { 0 };
    const int status = call_outcome(&future->call, 0, &outcome, error);
    future->cpu_ns = outcome.cpu_ns;
    return status ? status : future_keep_result(future, outcome.result, error);
}

bool future_settle_if_ended(ws_future *future)
{
    struct error error;
    if (future->settled) {
        future_settle(future, 0, NULL);
        return true;
    }
    if (future->held)
        return false;
    /* The connection is checked first, since the job may end just before its daemon does. */
    const struct connection *connection = &future->call.session->connection;
    const bool is_lost = connection_has_ended(connection);
    if (call_has_ended(&future->call))
        future_settle(future, keep_outcome(future, &error), &error);
    else if (is_lost)
        future_settle(future, -ECONNRESET, &connection->why_ended);
    return future->settled;
}

int future_await(ws_future *future, uint64_t deadline_ns, struct error *error)
{
    ws_client *client = future->client;
    struct call *call = &future->call;
    future->waiters++;
    pthread_mutex_unlock(&client->lock);

    const uint64_t now = now_ns(), spin_ns = now < deadline_ns ? call_spin_ns(call, now) : 0;
    const int r =
        spin_ns && slot_spin(call->slot, spin_ns) ? 0 : call_await(call, deadline_ns, error);

    pthread_mutex_lock(&client->lock);
    future->waiters--;
    future_settle_if_ended(future);
    return r;
}

int future_register(const struct registration *registration, ws_future *future, struct error *error)
{
    const struct session *session = registration->session;
    if (future->known_to == session->serial)
        return 0;
    future_settle_if_ended(future);

    char message[ERROR_TEXT_SIZE];
    Wsd__Restore restore = WSD__RESTORE__INIT;
    WIRE_SET(&restore, name, future->name);
    WIRE_SET(&restore, status, future->status);
    WIRE_SET(&restore, result_size, future->result ? future->call.result_size : 0);
    restore.message = text_printable(message, sizeof message, wire_string(future->message));
    restore.has_offset = true;
    Wsd__Request *request = REQUEST(RESTORE, restore, &restore);
    do {
        const size_t size = MIN(restore.result_size - restore.offset, RESTORE_PIECE_SIZE);
        if (size)
            WIRE_SET(&restore, result,
                     ((ProtobufCBinaryData){ size, (uint8_t *)future->result + restore.offset }));
        const int r =
            registration_call(registration, request, -1, WSD__REPLY__BODY__NOT_SET, NULL, error);
        if (r < 0)
            return r;
        restore.offset += size;
    } while (restore.offset < restore.result_size);
    future->known_to = session->serial;
    future->last_post = 0;
    return 0;
}

/*
 * A future whose notification is not armed yet is skipped. It belongs to the thread that is
 * submitting it, which may still move it to a new session.
 */
void futures_on_session_end(ws_client *client)
{
    list_for_each(ws_future, future, &client->futures, link)
        if (future->notification.armed)
            future_settle_if_ended(future);
}

static void withdraw_notification(ws_future *future)
{
    if (future->notifies)
        notifications_withdraw(&future->client->notifications, &future->notification);
}

static void future_free(ws_future *future)
{
    free(future->message);
    free(future->result);
    free(future->spill);
    free(future);
}

void future_destroy(ws_future *future)
{
    ws_client *client = future->client;
    /* A small result can stay in the daemon until its name's place is reused. */
    if (client && future->call.result_size > LARGE_RESULT_SIZE)
        post_about(future, WSD__REQUEST__BODY_FORGET);
    if (client) {
        forget_proxy(future);
        call_destroy(&client->heap, &future->call);
        withdraw_notification(future);
        table_remove(&client->names, future->name);
    }
    list_unlink(&future->link);
    future_free(future);
}

static bool may_be_destroyed(ws_future *future)
{
    struct session *session = future->client->session;
    return future_settle_if_ended(future) && is_over(future) && !future->waiters &&
           !future->successors &&
           (!future->last_post || future->known_to != session->serial ||
            connection_has_answered(&session->connection, future->last_post));
}

/* A future that must stay goes to the back, so that a long job does not hide those behind it. */
void futures_reap(ws_client *client, size_t most)
{
    const ws_future *first_kept = NULL;
    for (; most && !list_is_empty(&client->freed_futures); most--) {
        ws_future *future = CONTAINER_OF(client->freed_futures.next, ws_future, link);
        if (future == first_kept)
            return;
        list_unlink(&future->link);
        if (may_be_destroyed(future)) {
            future_destroy(future);
        } else {
            list_append(&client->freed_futures, &future->link);
            first_kept = first_kept ? first_kept : future;
        }
    }
}

/*
 * Detaches a future from its client. Its buffers are forgotten instead of released, because
 * releasing would wipe them while the job may still be reading.
 */
static void abandon(ws_future *future)
{
    const bool has_lost_copies = future->call.copies;
    future->call.held_count = 0;
    future->call.is_overdue = false;
    copies_forget(&future->client->heap, &future->call.copies);
    if (!future_settle_if_ended(future) || (has_lost_copies && !future->status)) {
        future->settled = false;
        future_settle(future, -ECANCELED, &(struct error){ DISCONNECTED_FIRST });
    }
    withdraw_notification(future);
    list_unlink(&future->link);
    future->client = NULL;
}

void futures_abandon(ws_client *client)
{
    if (!list_is_empty(&client->futures))
        connection_drain(&client->session->connection, 0);
    list_for_each(ws_future, future, &client->futures, link)
        abandon(future);
    list_for_each(ws_future, future, &client->freed_futures, link) {
        abandon(future);
        future_destroy(future);
    }
}

int future_report(const ws_future *future, struct error *error)
{
    return future->status ? fail(error, future->status, "%s", wire_string(future->message)) : 0;
}

int future_check(const ws_future *future, struct error *error)
{
    if (!future)
        return fail(error, -EINVAL, "the future is NULL");
    if (future->generation != atfork_generation())
        return fail(error, -ECHILD, "the future is from before fork(), so its job is the parent's");
    return 0;
}

void *ws_future_data(const ws_future *future)
{
    return future ? future->user_data : NULL;
}

void ws_future_free(ws_future *future)
{
    if (!future)
        return;
    DISABLE_CANCELLATION;
    ws_client *client = future->client;
    if (!client || future->generation != atfork_generation()) {
        future_free(future);
    } else {
        HOLD_LOCK(&client->lock);
        list_unlink(&future->link);
        withdraw_notification(future);
        future->call.result = NULL;
        copies_end(&client->heap, &future->call.copies, false);
        if (may_be_destroyed(future))
            future_destroy(future);
        else
            list_append(&client->freed_futures, &future->link);
    }
}
