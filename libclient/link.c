#include "libclient/link.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/futex.h"

#define GONE "the daemon went away: it was stopped, killed or restarted"

void link_init(struct link *link, struct dial *dial)
{
    *link = (struct link){ .socket = -1, .ended = !dial };
    error_format(&link->why_ended, GONE);
    if (dial) {
        link->socket = take_fd(&dial->socket);
        link->reader = dial->reader;
        dial->reader = (struct wire_reader){ 0 };
    }
    pthread_mutex_init(&link->send_lock, NULL);
    pthread_mutex_init(&link->lock, NULL);
}

void link_deinit(struct link *link)
{
    shutdown(link->socket, SHUT_RDWR); /* A forked child may hold it too. */
    closep(&link->socket);
    wire_reader_deinit(&link->reader);
    table_clear(&link->tickets, NULL);
    pthread_mutex_destroy(&link->send_lock);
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

int link_send(struct link *link, Wsd__Request *request, int fd, struct error *error)
{
    if (link_has_ended(link))
        return fail(error, -ESHUTDOWN, GONE);
    if (fd >= 0)
        WIRE_SET(request, fd_count, 1);
    CLEANUP(wire_writer_deinit) struct wire_writer writer = { 0 };
    if (wire_queue(&writer, &request->base) < 0)
        return fail_memory(error);
    pthread_mutex_lock(&link->send_lock);
    const int r = wire_flush(&writer, link->socket, &fd, fd >= 0);
    if (r < 0 && writer.bytes.start) /* Nothing can follow half a frame. */
        shutdown(link->socket, SHUT_WR);
    pthread_mutex_unlock(&link->send_lock);
    if (r == -ECONNRESET)
        return fail(error, -ESHUTDOWN, GONE);
    return r < 0 ? fail(error, r, "cannot send to the daemon: %s", strerror(-r)) : 0;
}

/* Needs the lock. A failure that belongs to no request is the daemon's last word. */
static void hand_out(struct link *link, Wsd__Reply *reply)
{
    struct ticket *ticket = table_remove(&link->tickets, reply->id);
    if (ticket) {
        atomic_store(&ticket->reply, reply);
        if (ticket->on_reply)
            ticket->on_reply(ticket);
        return;
    }
    if (reply->id == 0 && reply->status < 0) {
        link->bade_farewell = reply->status == -ESHUTDOWN;
        error_format(&link->why_ended, "the daemon closed the connection: %s",
                     wire_string(reply->message));
    }
    wire_reply_freep(&reply);
}

/*
 * Needs the lock, and does not block. A stream that cannot be read has not ended until the daemon
 * closes it, because only that says that no callback is running. So it is asked to.
 */
static void receive(struct link *link)
{
    if (link->spoilt) {
        char skipped[4096];
        const ssize_t size = recv(link->socket, skipped, sizeof skipped, MSG_DONTWAIT);
        link->ended = size == 0 || (size < 0 && errno != EAGAIN);
        return;
    }
    struct error error;
    Wsd__Reply *reply;
    int r = wire_receive(&link->reader, link->socket, &error);
    while (r == 0 && (r = wire_next_reply(&link->reader, &reply, &error)) == 0)
        hand_out(link, reply);

    if (r == -ECONNRESET) {
        link->ended = true;
    } else if (r != -EAGAIN) {
        link->spoilt = true;
        error_format(&link->why_ended, "cannot read from the daemon: %s", error.text);
        shutdown(link->socket, SHUT_WR);
    }
}

/* These two need the lock, and drop it while they wait. */

static int lead(struct link *link, uint64_t deadline_ns)
{
    link->has_reader = true;
    pthread_mutex_unlock(&link->lock);
    const int r = wire_wait(link->socket, deadline_ns);
    pthread_mutex_lock(&link->lock);
    if (r == 0)
        receive(link);
    link->has_reader = false;
    atomic_fetch_add(&link->turn, 1);
    if (link->followers)
        futex_wake(&link->turn);
    return r;
}

static int follow(struct link *link, uint64_t deadline_ns)
{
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
    while (!(over = is_over(context)) && r == 0 && !link->ended)
        r = link->has_reader ? follow(link, deadline_ns) : lead(link, deadline_ns);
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

int link_call(struct link *link, Wsd__Request *request, int fd, Wsd__Reply__BodyCase expected,
              Wsd__Reply **out, struct error *error)
{
    struct ticket ticket = { 0 };
    if (link_expect(link, &ticket, UINT64_MAX) < 0)
        return fail_memory(error);
    WIRE_SET(request, id, ticket.id);
    int r = link_send(link, request, fd, error);
    if (r == 0)
        while ((r = link_await(link, ticket_is_answered, &ticket, NO_DEADLINE, error)) == -EINTR)
            continue;

    const Wsd__Reply *reply = atomic_load(&ticket.reply);
    if (r == -ECONNRESET && link->bade_farewell)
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
    struct pollfd end = { .fd = link->socket, .events = POLLRDHUP };
    if (!link_has_ended(link) && poll(&end, 1, 0) <= 0)
        return 0;
    link_drain(link, NO_DEADLINE);
    return fail(error, -ECONNRESET, "%s", link->why_ended.text);
}
