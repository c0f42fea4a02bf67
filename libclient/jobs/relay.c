#include "libclient/jobs/relay.h"

#include <poll.h>

#include "libclient/borrow/setup.h"
#include "libclient/jobs/bind.h"
#include "libclient/jobs/held.h"
#include "libclient/jobs/socket_submit.h"

/* The static functions run on the relay's thread, and need the client's lock. */

struct relay {
    ws_client *client;
    struct session *session; /* A reference to the session whose socket it listens to, or NULL. */
    uint64_t checked_ns;     /* When it last looked at every watched future. */
    uint64_t retry_ns;       /* It sends no job before this time. */
};

/*
 * Sends a held job as ws_submit() would have, and drops the lock meanwhile. If the daemon's queue
 * is full, the job goes back to wait.
 */
static void send_job(struct relay *relay, struct held_job *held)
{
    ws_client *client = relay->client;
    ws_future *future = held->future;
    struct error error;
    size_t started = 0;
    held_job_move(held, HELD_STARTED, &client->held.others);
    int r = call_bind(client, held->outgoing, false, &error);
    if (r == 0) {
        pthread_mutex_unlock(&client->lock);
        r = socket_submit(client, held->outgoing, 1, false, &started, &error);
        pthread_mutex_lock(&client->lock);
    }
    const int status = job_status(&held->job.base);
    if (r == -EAGAIN && !started) {
        relay->retry_ns = now_ns() + FULL_PAUSE_NS;
        held_job_move(held, HELD_READY, &client->held.to_send);
        if (status)
            held_job_cancel(future, status);
        return;
    }
    held_job_free(future);
    if (!started) {
        future_settle(future, r, &error);
        return;
    }
    future->known_to = future->call.session->serial;
    if (r == -ETIME)
        future_give_up(future, &error);
    else if (status == -ECANCELED)
        future_post_cancel(future);
    held_jobs_watch(future);
}

/* Settling a future may settle others, but none that is watched, since those are not held. */
static void check_watched(struct relay *relay)
{
    list_for_each(ws_future, future, &relay->client->held.watched, watch_link)
        future_settle_if_ended(future);
    relay->checked_ns = now_ns();
}

static void take_arrivals(ws_client *client)
{
    struct held_jobs *held = &client->held;
    for (struct notification *arrival; (arrival = notifications_take(&held->arrivals));) {
        if (arrival == &held->wake_up) {
            arrival->due = arrival->spent = false;
            continue;
        }
        ws_future *future = CONTAINER_OF(arrival, ws_future, arrival);
        if (!future_settle_if_ended(future)) /* Only its proxy has ended so far. */
            future_await(future, now_ns() + CONNECTION_CHECK_NS, &(struct error){ 0 });
    }
}

/*
 * Listens to the client's socket only while a future is watched. A session's end sends no reply,
 * and neither does a proxy that was refused, so every watched future is checked for those.
 */
static void follow_session(struct relay *relay)
{
    ws_client *client = relay->client;
    const bool has_ended = connection_has_ended(&client->session->connection);
    if (has_ended || relay->session != client->session ||
        now_ns() >= relay->checked_ns + CONNECTION_CHECK_NS)
        check_watched(relay);
    struct session *wanted =
        has_ended || client->held.is_disconnecting || list_is_empty(&client->held.watched)
            ? NULL
            : client->session;
    if (wanted == relay->session)
        return;
    notifications_watch(&client->held.arrivals, wanted ? wanted->connection.socket.number : -1,
                        &(struct error){ 0 });
    session_unref(relay->session);
    relay->session = wanted ? session_ref(wanted) : NULL;
}

/* Sleeps until there may be something to do, and drops the lock meanwhile. */
static void await_work(const struct relay *relay)
{
    ws_client *client = relay->client;
    const int fd = notifications_fd(&client->held.arrivals, &(struct error){ 0 });
    const uint64_t check_ns =
        relay->session || fd < 0 ? now_ns() + CONNECTION_CHECK_NS : NO_DEADLINE;
    const uint64_t send_ns = list_is_empty(&client->held.to_send) ? NO_DEADLINE : relay->retry_ns;
    const uint64_t deadline_ns = MIN(MIN(check_ns, send_ns), timers_next(&client->held.timers));
    pthread_mutex_unlock(&client->lock);
    wire_wait_for(fd, POLLIN, deadline_ns);
    if (relay->session)
        connection_drain(&relay->session->connection, 0);
    pthread_mutex_lock(&client->lock);
}

static void *relay_main(void *argument)
{
    struct relay relay = { .client = argument };
    struct held_jobs *held = &relay.client->held;
    HOLD_LOCK(&relay.client->lock);
    for (;;) {
        take_arrivals(relay.client);
        timers_run(&held->timers, now_ns());
        follow_session(&relay);
        if (held->is_disconnecting)
            return NULL;
        if (list_is_empty(&held->to_send) || now_ns() < relay.retry_ns)
            await_work(&relay);
        else
            send_job(&relay, CONTAINER_OF(held->to_send.next, struct held_job, link));
    }
}

int relay_start(ws_client *client, struct error *error)
{
    struct held_jobs *held = &client->held;
    if (held->has_relay)
        return 0;
    int r = notifications_fd(&held->arrivals, error);
    if (r < 0)
        return r;
    r = borrower_start_thread(&held->relay, "wsd-relay", relay_main, client);
    held->has_relay = r == 0;
    return r < 0 ? fail(error, r, "cannot start a thread for local jobs: %s", strerror(-r)) : 0;
}

void relay_stop(ws_client *client)
{
    struct held_jobs *held = &client->held;
    if (!held->has_relay)
        return;
    held_jobs_wake_relay(held);
    pthread_mutex_unlock(&client->lock);
    pthread_join(held->relay, NULL);
    pthread_mutex_lock(&client->lock);
    held->has_relay = false;
}
