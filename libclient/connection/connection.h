/*
 * The socket to the daemon, shared by any number of threads. The library has no thread of its own,
 * so one of those that wait does the reading, and hands each reply to the ticket with its id.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/descriptor.h"
#include "common/base/lock.h"
#include "common/base/table.h"
#include "libclient/connection/outbox.h"
#include "proto/wire/dial.h"

/* How often a thread that is waiting past its limit looks whether the daemon answers. */
#define CONNECTION_CHECK_NS (100 * MILLISECOND)

struct ticket {
    uint64_t id; /* 0 unless it is registered. */
    /* Set once, under the link's lock; may be read without it. */
    _Atomic(Wsd__Reply *) reply;
    /* Unless NULL, called just after that, still under the lock. */
    void (*on_reply)(struct ticket *ticket);
};

struct connection {
    struct kept_fd socket; /* It does not block. */

    pthread_mutex_t lock; /* For all that follows. Nobody waits for the daemon while holding it. */
    struct outbox outbox;
    bool cannot_send;
    uint64_t posts_sent, posts_answered;
    uint64_t ping_ns; /* When the daemon was asked for an answer; or 0, once any has come. */
    struct wire_reader reader;
    struct table tickets; /* Those that still lack their reply. */
    bool has_reader;
    unsigned followers;    /* Threads asleep on `turn`, */
    _Atomic uint32_t turn; /* which changes whenever the reader has had one. */
    bool spoilt;
    /* Set last. From then on no callback of the client's runs there, and these don't change. */
    _Atomic bool ended;
    bool announced_shutdown, resets_modules;
    struct error why_ended;
};

/* Takes the socket and the reader of `dial`. Given NULL, the link has ended. */
void connection_init(struct connection *connection, struct dial *dial);
void connection_deinit(struct connection *connection);

/* Gives a zeroed ticket its id. -EAGAIN: `most` are waiting already. */
int connection_expect(struct connection *connection, struct ticket *ticket, uint64_t most);

/* Frees the ticket's reply, or sees that it will be dropped. Harmless for a zeroed ticket. */
void connection_forget(struct connection *connection, struct ticket *ticket);

static inline bool connection_has_ended(const struct connection *connection)
{
    return atomic_load(&connection->ended);
}

/*
 * Sends a request that has no reply, with `fd` unless that is -1. It never blocks: what the socket
 * does not take is sent by later calls. -ESHUTDOWN: the daemon has gone.
 */
int connection_send(struct connection *connection, Wsd__Request *request, int fd,
                    struct error *error);

/* The same for a request whose reply is only counted. Returns its number among such requests. */
uint64_t connection_post(struct connection *connection, Wsd__Request *request);

/* The same with a request that does nothing. Its answer shows that all before it have been read. */
uint64_t connection_ping(struct connection *connection);

/* Whether the daemon has answered the post with that number, or never will. */
bool connection_has_answered(struct connection *connection, uint64_t post);

static inline bool ticket_is_answered(const void *ticket)
{
    return atomic_load(&((const struct ticket *)ticket)->reply);
}

/* Hands out replies until is_over(context). Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int connection_await(struct connection *connection, bool (*is_over)(const void *context),
                     const void *context, uint64_t deadline_ns, struct error *error);

/* The same until the deadline, or the link's end. */
void connection_drain(struct connection *connection, uint64_t deadline_ns);

/* Waits for the link to end. -ETIME: the limit came first. */
int connection_await_end(struct connection *connection, uint64_t limit_ns, struct error *error);

/*
 * For a thread whose time limit has passed, to call every CONNECTION_CHECK_NS. A daemon that runs
 * keeps the limit itself. -ETIME: this one has not answered for a second, so it is no use waiting.
 */
int connection_check_answers(struct connection *connection, struct error *error);

/* A limit for a request that is worth waiting for only if the daemon runs. */
uint64_t connection_brief_limit(struct connection *connection);

/*
 * Sends a request and waits for its reply, which is a failure unless it has the body `expected`.
 * If the daemon goes: -ESHUTDOWN when the request is known to have had no effect, else -ECONNRESET.
 * Past `limit_ns` it may fail as connection_check_answers() does, and the request may yet take
 * effect.
 */
int connection_call(struct connection *connection, Wsd__Request *request, int fd,
                    Wsd__Reply__BodyCase expected, Wsd__Reply **out, uint64_t limit_ns,
                    struct error *error);

static inline bool connection_was_lost(int result)
{
    return result == -ESHUTDOWN || result == -ECONNRESET;
}

/* -ECONNRESET if the daemon has closed the connection. */
int connection_check(struct connection *connection, struct error *error);
