#include "libclient/connection/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/futex.h"

#define GONE "the daemon went away: it was stopped, killed or restarted"

/* A daemon that leaves a request unanswered for this long is taken to be stopped. */
#define ANSWER_NS SECOND

/* No ticket has this id. Nor is it 0, which marks the daemon's last word. */
#define POST_ID UINT64_MAX

void link_init(struct link *link, struct dial *dial)
{
    *link = (struct link){ .socket = KEPT_FD_NONE, .ended = !dial };
    error_format(&link->why_ended, GONE);
    if (dial) {
        fcntl(dial->socket, F_SETFL, O_NONBLOCK);
        link->socket = kept_fd_take(take_fd(&dial->socket));
        link->reader = dial->reader;
        dial->reader = (struct wire_reader){ 0 };
    }
    outbox_init(&link->outbox);
    pthread_mutex_init(&link->lock, NULL);
}

void link_deinit(struct link *link)
{
    shutdown(kept_fd_get(&link->socket), SHUT_RDWR); /* A forked child may hold it too. */
    kept_fd_close(&link->socket);
    outbox_clear(&link->outbox);
    wire_reader_deinit(&link->reader);
    table_clear(&link->tickets, NULL);
    pthread_mutex_destroy(&link->lock);
}

int link_expect(struct link *link, struct ticket *ticket, uint64_t most)
{
    pthread_mutex_lock(&link->lock);
    const int r =
        link->tickets.count < most ? table_add(&link->tickets, ticket, &ticket->id) : -EAGAIN;
    pthread_mutex_unlock(&link->lock);
    return r;
}

void link_forget(struct link *link, struct ticket *ticket)
{
    if (!ticket->id)
        return;
    pthread_mutex_lock(&link->lock);
    table_remove(&link->tickets, ticket->id);
    pthread_mutex_unlock(&link->lock);
    ticket->id = 0;
    wire_reply_freep(&(Wsd__Reply *){ atomic_exchange(&ticket->reply, NULL) });
}

/* The static functions that follow need the lock. */

/* Returns -1, and ends the link, if the program has closed the socket. */
static int socket_of(struct link *link)
{
    const int socket = link->ended ? -1 : kept_fd_get(&link->socket);
    if (socket < 0 && !link->ended) {
        error_format(&link->why_ended, "the program has closed the library's descriptor %d",
                     link->socket.number);
        link->ended = true;
    }
    return socket;
}

/*
 * A stream that cannot be used has not ended until the daemon closes it, because only that says
 * that no callback is running. So the daemon is asked to.
 */
static void stop_sending(struct link *link, int socket)
{
    link->cannot_send = true;
    outbox_clear(&link->outbox);
    shutdown(socket, SHUT_WR);
}

static void flush(struct link *link)
{
    if (outbox_is_empty(&link->outbox))
        return;
    const int socket = socket_of(link);
    const int r = socket < 0 ? -ECONNRESET : outbox_flush(&link->outbox, socket);
    if (r == 0 || r == -EAGAIN)
        return;
    if (r != -ECONNRESET)
        error_format(&link->why_ended, "cannot send to the daemon: %s", strerror(-r));
    stop_sending(link, socket);
}

/* Sets *number to the frame's, which has been sent once the outbox has counted that many. */
static int send_request(struct link *link, Wsd__Request *request, int fd, uint64_t *number,
                        struct error *error)
{
    const int r = link->ended || link->cannot_send ? 0 : outbox_add(&link->outbox, request, fd);
    if (r < 0)
        return fail(error, r, "cannot send to the daemon: %s", strerror(-r));
    *number = link->ended || link->cannot_send ? UINT64_MAX : link->outbox.queued;
    flush(link);
    return link->outbox.sent < *number && outbox_is_empty(&link->outbox)
               ? fail(error, -ESHUTDOWN, GONE)
               : 0;
}

/* A failure that belongs to no request is the daemon's last word. */
static void hand_out(struct link *link, Wsd__Reply *reply)
{
    link->ping_ns = 0;
    link->posts_answered += reply->id == POST_ID;
    struct ticket *ticket = table_remove(&link->tickets, reply->id);
    if (ticket) {
        atomic_store(&ticket->reply, reply);
        if (ticket->on_reply)
            ticket->on_reply(ticket);
        return;
    }
    if (reply->id == 0 && reply->status < 0) {
        link->bade_farewell = reply->status == -ESHUTDOWN;
        link->resets_modules = reply->resets_modules;
        error_format(&link->why_ended, "the daemon closed the connection: %s",
                     wire_string(reply->message));
    }
    wire_reply_freep(&reply);
}

/* It does not block. */
static void receive(struct link *link, int socket)
{
    if (link->spoilt) {
        char skipped[4096];
        const ssize_t size = recv(socket, skipped, sizeof skipped, MSG_DONTWAIT);
        link->ended = size == 0 || (size < 0 && errno != EAGAIN);
        return;
    }
    struct error error;
    Wsd__Reply *reply;
    int r = wire_receive(&link->reader, socket, &error);
    while (r == 0 && (r = wire_next_reply(&link->reader, &reply, &error)) == 0)
        hand_out(link, reply);

    if (r == -ECONNRESET) {
        link->ended = true;
    } else if (r != -EAGAIN) {
        link->spoilt = true;
        error_format(&link->why_ended, "cannot read from the daemon: %s", error.text);
        stop_sending(link, socket);
    }
}

/* These three drop the lock while they wait. */

static int poll_socket(struct link *link, int socket, short events, uint64_t deadline_ns)
{
    events |= outbox_is_empty(&link->outbox) ? 0 : POLLOUT;
    pthread_mutex_unlock(&link->lock);
    const int r = wire_wait_for(socket, events, deadline_ns);
    pthread_mutex_lock(&link->lock);
    return r;
}

static int lead(struct link *link, uint64_t deadline_ns)
{
    const int socket = socket_of(link);
    link->has_reader = true;
    const int r = socket < 0 ? 0 : poll_socket(link, socket, POLLIN, deadline_ns);
    if (r == 0 && !link->ended)
        receive(link, socket);
    link->has_reader = false;
    atomic_fetch_add(&link->turn, 1);
    if (link->followers)
        futex_wake(&link->turn);
    return r;
}

/* The reader may have begun to wait before these frames were queued, so a follower sends them. */
static int follow(struct link *link, uint64_t deadline_ns)
{
    if (!outbox_is_empty(&link->outbox)) {
        const uint64_t look_ns = now_ns() + LINK_LOOK_NS; /* At what the reader has handed out. */
        const int r = poll_socket(link, link->socket.number, 0, MIN(deadline_ns, look_ns));
        return r == -ETIMEDOUT && look_ns < deadline_ns ? 0 : r;
    }
    const uint32_t turn = atomic_load(&link->turn);
    link->followers++;
    pthread_mutex_unlock(&link->lock);
    const int r = futex_wait(&link->turn, turn, deadline_ns);
    pthread_mutex_lock(&link->lock);
    link->followers--;
    return r;
}

int link_await(struct link *link, bool (*is_over)(const void *context), const void *context,
               uint64_t deadline_ns, struct error *error)
{
    int r = 0;
    bool over;
    pthread_mutex_lock(&link->lock);
    while (!(over = is_over(context)) && r == 0 && !link->ended) {
        r = link->has_reader ? follow(link, deadline_ns) : lead(link, deadline_ns);
        flush(link);
    }
    if (over)
        r = 0;
    else if (link->ended)
        r = fail(error, -ECONNRESET, "%s", link->why_ended.text);
    else if (r != -ETIMEDOUT)
        r = -EINTR; /* Or ppoll() was short of memory, which is as well tried again. */
    pthread_mutex_unlock(&link->lock);
    return r;
}

static bool is_never_over(const void *context)
{
    (void)context;
    return false;
}

void link_drain(struct link *link, uint64_t deadline_ns)
{
    while (link_await(link, is_never_over, NULL, deadline_ns, &(struct error){ 0 }) == -EINTR)
        continue;
}

int link_await_end(struct link *link, uint64_t limit_ns, struct error *error)
{
    link_drain(link, limit_ns);
    return link_has_ended(link)
               ? 0
               : fail(error, -ETIME,
                      "the job's timeout_ms ran out while the daemon was restarting");
}

int link_send(struct link *link, Wsd__Request *request, int fd, struct error *error)
{
    pthread_mutex_lock(&link->lock);
    const int r = send_request(link, request, fd, &(uint64_t){ 0 }, error);
    pthread_mutex_unlock(&link->lock);
    return r;
}

uint64_t link_post(struct link *link, Wsd__Request *request)
{
    link_drain(link, 0); /* The daemon stops reading from a client that leaves replies unread. */
    WIRE_SET(request, id, POST_ID);
    pthread_mutex_lock(&link->lock);
    link->posts_sent +=
        send_request(link, request, -1, &(uint64_t){ 0 }, &(struct error){ 0 }) == 0;
    const uint64_t number = link->posts_sent;
    pthread_mutex_unlock(&link->lock);
    return number;
}

/* No job has the name 0. */
uint64_t link_ping(struct link *link)
{
    Wsd__JobName nothing = WSD__JOB_NAME__INIT;
    return link_post(link, REQUEST(FORGET, forget, &nothing));
}

bool link_has_answered(struct link *link, uint64_t post)
{
    pthread_mutex_lock(&link->lock);
    const bool has_answered = link->posts_answered >= post || link->ended;
    pthread_mutex_unlock(&link->lock);
    return has_answered;
}

int link_check_answers(struct link *link, struct error *error)
{
    link_drain(link, 0);
    const uint64_t now = now_ns();
    pthread_mutex_lock(&link->lock);
    const uint64_t ping_ns = link->ping_ns;
    link->ping_ns = ping_ns ? ping_ns : now;
    pthread_mutex_unlock(&link->lock);
    if (!ping_ns)
        link_ping(link);
    return ping_ns && now >= ping_ns + ANSWER_NS && !link_has_ended(link)
               ? fail(error, -ETIME,
                      "the time ran out, and the daemon does not answer; if it is stopped, the job "
                      "is cancelled when it goes on")
               : 0;
}

uint64_t link_brief_limit(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    const bool is_in_doubt = link->ping_ns;
    pthread_mutex_unlock(&link->lock);
    return is_in_doubt ? 0 : now_ns() + LINK_LOOK_NS;
}

static int await_reply(struct link *link, const struct ticket *ticket, uint64_t limit_ns,
                       struct error *error)
{
    for (uint64_t deadline = limit_ns;;) {
        int r = link_await(link, ticket_is_answered, ticket, deadline, error);
        if (r != -EINTR && r != -ETIMEDOUT)
            return r;
        if (now_ns() < deadline)
            continue;
        if ((r = link_check_answers(link, error)) < 0)
            return r;
        deadline = now_ns() + LINK_LOOK_NS;
    }
}

int link_call(struct link *link, Wsd__Request *request, int fd, Wsd__Reply__BodyCase expected,
              Wsd__Reply **out, uint64_t limit_ns, struct error *error)
{
    struct ticket ticket = { 0 };
    if (link_expect(link, &ticket, UINT64_MAX) < 0)
        return fail_memory(error);
    WIRE_SET(request, id, ticket.id);
    uint64_t number = 0;
    pthread_mutex_lock(&link->lock);
    int r = send_request(link, request, fd, &number, error);
    pthread_mutex_unlock(&link->lock);
    if (r == 0)
        r = await_reply(link, &ticket, limit_ns, error);

    const Wsd__Reply *reply = atomic_load(&ticket.reply);
    if (r == -ECONNRESET && (link->bade_farewell || link->outbox.sent < number))
        r = -ESHUTDOWN;
    else if (r == 0 && reply->status < 0)
        r = fail(error, reply->status, "%s", wire_string(reply->message));
    else if (r == 0 && reply->body_case != expected)
        r = fail(error, -EPROTO, "the daemon's reply does not fit the request");
    else if (r == 0 && out)
        *out = atomic_exchange(&ticket.reply, NULL);
    link_forget(link, &ticket);
    return r;
}

int link_check(struct link *link, struct error *error)
{
    link_drain(link, 0);
    return link_has_ended(link) ? fail(error, -ECONNRESET, "%s", link->why_ended.text) : 0;
}
