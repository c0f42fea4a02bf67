#include "libclient/connection/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/futex.h"

#define GONE "the daemon went away: it was stopped, killed or restarted"

/* A daemon that leaves a request unanswered for this long is taken to be stopped. */
#define ANSWER_NS SECOND

/*
 * The id of every request from connection_post(). No ticket has it. It is not 0, which marks the
 * daemon's last reply before it closes the connection.
 */
#define POST_ID UINT64_MAX

void connection_init(struct connection *connection, struct dial *dial)
{
    *connection = (struct connection){ .socket = KEPT_FD_NONE, .ended = !dial };
    error_format(&connection->why_ended, GONE);
    if (dial) {
        fcntl(dial->socket, F_SETFL, O_NONBLOCK);
        connection->socket = kept_fd_take(take_fd(&dial->socket));
        connection->reader = dial->reader;
        dial->reader = (struct wire_reader){ 0 };
    }
    outbox_init(&connection->outbox);
}

void connection_deinit(struct connection *connection)
{
    shutdown(kept_fd_get(&connection->socket), SHUT_RDWR); /* A forked child may hold it too. */
    kept_fd_close(&connection->socket);
    outbox_clear(&connection->outbox);
    wire_reader_deinit(&connection->reader);
    table_clear(&connection->tickets, NULL);
}

int connection_expect(struct connection *connection, struct ticket *ticket, uint64_t most)
{
    HOLD_LOCK(&connection->lock);
    return connection->tickets.count < most ? table_add(&connection->tickets, ticket, &ticket->id)
                                            : -EAGAIN;
}

void connection_forget(struct connection *connection, struct ticket *ticket)
{
    if (!ticket->id)
        return;
    pthread_mutex_lock(&connection->lock);
    table_remove(&connection->tickets, ticket->id);
    pthread_mutex_unlock(&connection->lock);
    ticket->id = 0;
    wire_reply_freep(&(Wsd__Reply *){ atomic_exchange(&ticket->reply, NULL) });
}

/* The static functions from here to connection_await() need the connection's lock. */

/*
 * Returns the socket, or -1 if the connection has ended. It ends the connection if the program has
 * closed the socket.
 */
static int socket_of(struct connection *connection)
{
    const int socket = connection->ended ? -1 : kept_fd_get(&connection->socket);
    if (socket < 0 && !connection->ended) {
        error_format(&connection->why_ended, "the program has closed the library's descriptor %d",
                     connection->socket.number);
        connection->ended = true;
    }
    return socket;
}

/*
 * Stops using a broken socket, and shuts down its sending side so that the daemon closes it. The
 * connection has not ended until the daemon does, because only that shows that no callback is
 * running.
 */
static void stop_sending(struct connection *connection, int socket)
{
    connection->cannot_send = true;
    outbox_clear(&connection->outbox);
    shutdown(socket, SHUT_WR);
}

static void flush(struct connection *connection)
{
    if (outbox_is_empty(&connection->outbox))
        return;
    const int socket = socket_of(connection);
    const int r = socket < 0 ? -ECONNRESET : outbox_flush(&connection->outbox, socket);
    if (r == 0 || r == -EAGAIN)
        return;
    if (r != -ECONNRESET)
        error_format(&connection->why_ended, "cannot send to the daemon: %s", strerror(-r));
    stop_sending(connection, socket);
}

/*
 * Queues a request, and sends what the socket takes. The request has been sent once outbox.sent
 * reaches *number.
 */
static int send_request(struct connection *connection, Wsd__Request *request, int fd,
                        uint64_t *number, struct error *error)
{
    const int r = connection->ended || connection->cannot_send
                      ? 0
                      : outbox_add(&connection->outbox, request, fd);
    if (r < 0)
        return fail(error, r, "cannot send to the daemon: %s", strerror(-r));
    *number = connection->ended || connection->cannot_send ? UINT64_MAX : connection->outbox.queued;
    flush(connection);
    return connection->outbox.sent < *number && outbox_is_empty(&connection->outbox)
               ? fail(error, -ESHUTDOWN, GONE)
               : 0;
}

/*
 * Gives a reply to its ticket, or frees it. A failure with the id 0 is the daemon's last reply, and
 * says why it is closing the connection.
 */
static void hand_out(struct connection *connection, Wsd__Reply *reply)
{
    connection->ping_ns = 0;
    connection->posts_answered += reply->id == POST_ID;
    struct ticket *ticket = table_remove(&connection->tickets, reply->id);
    if (ticket) {
        atomic_store(&ticket->reply, reply);
        if (ticket->on_reply)
            ticket->on_reply(ticket);
        return;
    }
    if (reply->id == 0 && reply->status < 0) {
        connection->announced_shutdown = reply->status == -ESHUTDOWN;
        connection->resets_modules = reply->resets_modules;
        error_format(&connection->why_ended, "the daemon closed the connection: %s",
                     wire_string(reply->message));
    }
    wire_reply_freep(&reply);
}

/* Reads what has arrived, and hands out the replies. It does not block. */
static void receive(struct connection *connection, int socket)
{
    if (connection->spoilt) {
        char skipped[4096];
        const ssize_t size = recv(socket, skipped, sizeof skipped, MSG_DONTWAIT);
        connection->ended = size == 0 || (size < 0 && errno != EAGAIN);
        return;
    }
    struct error error;
    Wsd__Reply *reply;
    int r = wire_receive(&connection->reader, socket, &error);
    while (r == 0 && (r = wire_next_reply(&connection->reader, &reply, &error)) == 0)
        hand_out(connection, reply);

    if (r == -ECONNRESET) {
        connection->ended = true;
    } else if (r != -EAGAIN) {
        connection->spoilt = true;
        error_format(&connection->why_ended, "cannot read from the daemon: %s", error.text);
        stop_sending(connection, socket);
    }
}

/* poll_socket(), lead() and follow() drop the lock while they wait. */

static int poll_socket(struct connection *connection, int socket, short events,
                       uint64_t deadline_ns)
{
    events |= outbox_is_empty(&connection->outbox) ? 0 : POLLOUT;
    pthread_mutex_unlock(&connection->lock);
    const int r = wire_wait_for(socket, events, deadline_ns);
    pthread_mutex_lock(&connection->lock);
    return r;
}

/* Waits for the socket and reads it once, as the reader. Then it wakes the followers. */
static int lead(struct connection *connection, uint64_t deadline_ns)
{
    const int socket = socket_of(connection);
    connection->has_reader = true;
    const int r = socket < 0 ? 0 : poll_socket(connection, socket, POLLIN, deadline_ns);
    if (r == 0 && !connection->ended)
        receive(connection, socket);
    connection->has_reader = false;
    atomic_fetch_add(&connection->turn, 1);
    if (connection->followers)
        futex_wake(&connection->turn);
    return r;
}

/*
 * Waits while another thread is the reader. If frames are queued, it waits for room to send them
 * instead, since the reader may have begun its wait before they were queued.
 */
static int follow(struct connection *connection, uint64_t deadline_ns)
{
    if (!outbox_is_empty(&connection->outbox)) {
        /* The reader cannot wake this poll, so it ends now and then to check for a reply. */
        const uint64_t check_ns = now_ns() + CONNECTION_CHECK_NS;
        const int r =
            poll_socket(connection, connection->socket.number, 0, MIN(deadline_ns, check_ns));
        return r == -ETIMEDOUT && check_ns < deadline_ns ? 0 : r;
    }
    const uint32_t turn = atomic_load(&connection->turn);
    connection->followers++;
    pthread_mutex_unlock(&connection->lock);
    const int r = futex_wait(&connection->turn, turn, deadline_ns);
    pthread_mutex_lock(&connection->lock);
    connection->followers--;
    return r;
}

int connection_await(struct connection *connection, bool (*is_over)(const void *context),
                     const void *context, uint64_t deadline_ns, struct error *error)
{
    int r = 0;
    bool over;
    HOLD_LOCK(&connection->lock);
    while (!(over = is_over(context)) && r == 0 && !connection->ended) {
        r = connection->has_reader ? follow(connection, deadline_ns)
                                   : lead(connection, deadline_ns);
        flush(connection);
    }
    if (over)
        r = 0;
    else if (connection->ended)
        r = fail(error, -ECONNRESET, "%s", connection->why_ended.text);
    else if (r != -ETIMEDOUT)
        r = -EINTR; /* A signal came, or ppoll() was short of memory. Either is worth a retry. */
    return r;
}

static bool is_never_over(const void *context)
{
    (void)context;
    return false;
}

void connection_drain(struct connection *connection, uint64_t deadline_ns)
{
    while (connection_await(connection, is_never_over, NULL, deadline_ns, &(struct error){ 0 }) ==
           -EINTR)
        continue;
}

int connection_await_end(struct connection *connection, uint64_t limit_ns, struct error *error)
{
    connection_drain(connection, limit_ns);
    return connection_has_ended(connection)
               ? 0
               : fail(error, -ETIME,
                      "the job's timeout_ms ran out while the daemon was restarting");
}

int connection_send(struct connection *connection, Wsd__Request *request, int fd,
                    struct error *error)
{
    HOLD_LOCK(&connection->lock);
    return send_request(connection, request, fd, &(uint64_t){ 0 }, error);
}

uint64_t connection_post(struct connection *connection, Wsd__Request *request)
{
    /* The daemon stops reading from a client that leaves replies unread. */
    connection_drain(connection, 0);
    WIRE_SET(request, id, POST_ID);
    HOLD_LOCK(&connection->lock);
    connection->posts_sent +=
        send_request(connection, request, -1, &(uint64_t){ 0 }, &(struct error){ 0 }) == 0;
    return connection->posts_sent;
}

/* No job has the name 0, so forgetting it does nothing. */
uint64_t connection_ping(struct connection *connection)
{
    Wsd__JobName nothing = WSD__JOB_NAME__INIT;
    return connection_post(connection, REQUEST(FORGET, forget, &nothing));
}

bool connection_has_answered(struct connection *connection, uint64_t post)
{
    HOLD_LOCK(&connection->lock);
    return connection->posts_answered >= post || connection->ended;
}

int connection_check_answers(struct connection *connection, struct error *error)
{
    connection_drain(connection, 0);
    const uint64_t now = now_ns();
    pthread_mutex_lock(&connection->lock);
    const uint64_t ping_ns = connection->ping_ns;
    connection->ping_ns = ping_ns ? ping_ns : now;
    pthread_mutex_unlock(&connection->lock);
    if (!ping_ns)
        connection_ping(connection);
    return ping_ns && now >= ping_ns + ANSWER_NS && !connection_has_ended(connection)
               ? fail(error, -ETIME,
                      "the time ran out, and the daemon does not answer; if it is stopped, the job "
                      "is cancelled when it goes on")
               : 0;
}

uint64_t connection_brief_limit(struct connection *connection)
{
    pthread_mutex_lock(&connection->lock);
    const bool is_in_doubt = connection->ping_ns;
    pthread_mutex_unlock(&connection->lock);
    return is_in_doubt ? 0 : now_ns() + CONNECTION_CHECK_NS;
}

static int await_reply(struct connection *connection, const struct ticket *ticket,
                       uint64_t limit_ns, struct error *error)
{
    for (uint64_t deadline = limit_ns;;) {
        int r = connection_await(connection, ticket_is_answered, ticket, deadline, error);
        if (r != -EINTR && r != -ETIMEDOUT)
            return r;
        if (now_ns() < deadline)
            continue;
        if ((r = connection_check_answers(connection, error)) < 0)
            return r;
        deadline = now_ns() + CONNECTION_CHECK_NS;
    }
}

int connection_call(struct connection *connection, Wsd__Request *request, int fd,
                    Wsd__Reply__BodyCase expected, Wsd__Reply **out, uint64_t limit_ns,
                    struct error *error)
{
    struct ticket ticket = { 0 };
    if (connection_expect(connection, &ticket, UINT64_MAX) < 0)
        return fail_memory(error);
    WIRE_SET(request, id, ticket.id);
    uint64_t number = 0;
    pthread_mutex_lock(&connection->lock);
    int r = send_request(connection, request, fd, &number, error);
    pthread_mutex_unlock(&connection->lock);
    if (r == 0)
        r = await_reply(connection, &ticket, limit_ns, error);

    const Wsd__Reply *reply = atomic_load(&ticket.reply);
    if (r == -ECONNRESET && (connection->announced_shutdown || connection->outbox.sent < number))
        r = -ESHUTDOWN;
    else if (r == 0 && reply->status < 0)
        r = fail(error, reply->status, "%s", wire_string(reply->message));
    else if (r == 0 && reply->body_case != expected)
        r = fail(error, -EPROTO, "the daemon's reply does not fit the request");
    else if (r == 0 && out)
        *out = atomic_exchange(&ticket.reply, NULL);
    connection_forget(connection, &ticket);
    return r;
}

int connection_check(struct connection *connection, struct error *error)
{
    connection_drain(connection, 0);
    return connection_has_ended(connection)
               ? fail(error, -ECONNRESET, "%s", connection->why_ended.text)
               : 0;
}
