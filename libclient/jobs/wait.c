/*
 * The ways to learn that a job has ended: waiting for it, waiting for any of several, or taking a
 * notification.
 */
#include "libclient/handle/cancellation.h"
#include "libclient/jobs/held.h"
#include "libclient/jobs/proxy.h"
#include "libclient/jobs/relay.h"

/*
 * A long wait is cut into slices of this length. Between them the thread holds nothing, and may be
 * cancelled.
 */
#define WAIT_SLICE_NS (100 * MILLISECOND)

struct any {
    ws_future *const *futures;
    size_t count;
    size_t index; /* The index of the first future that has ended. */
    ws_client *client;
};

static uint64_t deadline_of(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : deadline_after((uint64_t)timeout_ms);
}

static int fail_unended(int r, int timeout_ms, struct error *error)
{
    if (r == -ETIMEDOUT)
        return fail(error, r, "nothing ended in %d ms, and the work goes on", timeout_ms);
    return r == -EINTR ? fail(error, r, "a signal ended the wait, and the work goes on") : r;
}

/* Calls `wait` for one slice after another, for as long as that gives -ETIMEDOUT. */
static int wait_in_slices(int (*wait)(void *what, uint64_t deadline_ns, struct error *error),
                          void *what, int timeout_ms, struct error *error)
{
    const uint64_t deadline = deadline_of(timeout_ms);
    for (;;) {
        pthread_testcancel();
        DISABLE_CANCELLATION;
        const uint64_t slice_end = now_ns() + WAIT_SLICE_NS;
        const int r = wait(what, MIN(deadline, slice_end), error);
        if (r != -ETIMEDOUT || deadline <= slice_end)
            return fail_unended(r, timeout_ms, error);
    }
}

/*
 * Gives up on a job that is past its time limit, if the daemon does not answer. A daemon that is
 * running enforces the limit itself. Needs the client's lock.
 */
static void enforce_limit(ws_future *future)
{
    struct error error;
    if (!future->settled && !future->held && future->call.limit_ns != NO_DEADLINE &&
        now_ns() >= future->call.limit_ns &&
        connection_check_answers(&future->call.session->connection, &error) < 0)
        future_give_up(future, &error);
}

static int report_and_deliver(ws_future *future, struct error *error)
{
    if (future->status == 0)
        call_deliver(future->client ? &future->client->heap : NULL, &future->call, future->result);
    return future_report(future, error);
}

/* Returns 0 once the future has settled, whatever its status. */
static int wait_for_one(void *what, uint64_t deadline_ns, struct error *error)
{
    ws_future *future = what;
    ws_client *client = future->client;
    HOLD_LOCK(&client->lock);
    int r = 0;
    future->waiters++;
    while (future->held && r == 0)
        r = held_jobs_await(client, deadline_ns);
    future->waiters--;
    if (!future_settle_if_ended(future) && r == 0)
        r = future_await(future, deadline_ns, error);
    enforce_limit(future);
    return future->settled ? 0 : r;
}

int ws_wait(ws_future *future, int timeout_ms)
{
    struct error *error = thread_error();
    int r = future_check(future, error);
    if (r < 0)
        return r;
    ws_client *client = future->client;
    if (!client)
        return report_and_deliver(future, error);
    if ((r = wait_in_slices(wait_for_one, future, timeout_ms, error)) < 0)
        return r;

    DISABLE_CANCELLATION;
    HOLD_LOCK(&client->lock);
    return report_and_deliver(future, error);
}

/*
 * Whether one of the jobs or its proxy has ended. It runs without the client's lock, unlike the
 * next five functions, which need it.
 */
static bool has_one_ended(const void *context)
{
    struct any *any = (struct any *)context;
    for (any->index = 0; any->index < any->count; any->index++) {
        const ws_future *future = any->futures[any->index];
        if (future && (call_has_ended(&future->call) || ticket_is_answered(&future->proxy)))
            return true;
    }
    return false;
}

static bool has_one_settled(struct any *any)
{
    for (any->index = 0; any->index < any->count; any->index++) {
        ws_future *future = any->futures[any->index];
        if (future && !future_settle_if_ended(future))
            enforce_limit(future);
        if (future && future->settled)
            return true;
    }
    return false;
}

static void add_waiters(const struct any *any, int step)
{
    for (size_t i = 0; i < any->count; i++)
        if (any->futures[i])
            any->futures[i]->waiters += (unsigned)step;
}

/* Waits for futures of which some are held. The relay settles the others, so one futex serves. */
static int await_any_held(ws_client *client, struct any *any, uint64_t deadline,
                          struct error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < any->count; i++)
        if (any->futures[i] && !any->futures[i]->held && (r = relay_start(client, error)) == 0)
            held_jobs_watch(any->futures[i]);
    add_waiters(any, 1);
    while (r == 0 && !has_one_settled(any))
        r = held_jobs_await(client, deadline);
    add_waiters(any, -1);
    return r;
}

/* If the daemon refuses the proxies, the ends of jobs in slots are seen only between slices. */
static int await_any(ws_client *client, struct any *any, uint64_t deadline, struct error *error)
{
    /* The futures of earlier sessions have all settled, so only this connection matters. */
    struct connection *connection = &client->session->connection;
    int r = proxies_submit(connection, any->futures, any->count, error);
    if (r == 0) {
        add_waiters(any, 1);
        pthread_mutex_unlock(&client->lock);
        {
            BLOCKING_REGION;
            r = connection_await(connection, has_one_ended, any, deadline, error);
        }
        pthread_mutex_lock(&client->lock);
        add_waiters(any, -1);
    }
    if (r < 0 && !connection_was_lost(r))
        return r;

    /*
     * A proxy can end a moment before its job's slot is marked done, so wait for the job itself. If
     * the daemon has gone, every job has ended, so take the first.
     */
    for (size_t i = any->count; r < 0 && i-- > 0;)
        any->index = any->futures[i] ? i : any->index;
    ws_future *future = any->futures[any->index];
    r = future_settle_if_ended(future) ? 0 : future_await(future, deadline, error);
    return future->settled ? 0 : r;
}

static int wait_for_any(void *what, uint64_t deadline_ns, struct error *error)
{
    struct any *any = what;
    HOLD_LOCK(&any->client->lock);
    if (has_one_settled(any))
        return 0;
    for (size_t i = 0; i < any->count; i++)
        if (any->futures[i] && any->futures[i]->held)
            return await_any_held(any->client, any, deadline_ns, error);
    return await_any(any->client, any, deadline_ns, error);
}

int ws_wait_any(ws_future *const *futures, size_t count, int timeout_ms, size_t *index)
{
    struct error *error = thread_error();
    struct any any = { futures, futures ? count : 0, 0, NULL };
    while (any.index < any.count && !futures[any.index])
        any.index++;
    if (any.index == any.count || !index)
        return fail(error, -EINVAL, "there is no future to wait for, or `index` is NULL");
    ws_client *client = any.client = futures[any.index]->client;
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++)
        if (futures[i])
            r = futures[i]->client == client
                    ? future_check(futures[i], error)
                    : fail(error, -EINVAL, "future %zu is another client's", i);

    if (client && r == 0)
        r = wait_in_slices(wait_for_any, &any, timeout_ms, error);
    if (r == 0)
        *index = any.index;
    return r;
}

int ws_completion_fd(ws_client *client)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    const int r = handle_check(client, error);
    return r < 0 ? r : notifications_fd(&client->notifications, error);
}

/*
 * Reads the replies that have arrived. If the connection has ended, its socket would stay readable,
 * so it is no longer watched. The next job that is submitted makes a new connection.
 */
static void read_completions(ws_client *client)
{
    struct session *session = handle_hold_session(client);
    connection_drain(&session->connection, 0);
    HOLD_LOCK(&client->lock);
    if (session == client->session && connection_has_ended(&session->connection)) {
        futures_on_session_end(client);
        notifications_watch(&client->notifications, -1, NULL);
    }
    session_unref(session);
}

int ws_next_completed(ws_client *client, ws_future **out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    const int r = handle_check(client, error);
    if (r < 0)
        return r;
    if (!out)
        return fail(error, -EINVAL, "`out` is NULL");
    struct notification *notification = notifications_take(&client->notifications);
    if (!notification) {
        read_completions(client);
        notification = notifications_take(&client->notifications);
    }
    *out = notification ? CONTAINER_OF(notification, ws_future, notification) : NULL;
    return notification != NULL;
}
