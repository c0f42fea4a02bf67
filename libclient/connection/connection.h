/*
 * The socket to the daemon, shared by any number of threads. The library has no thread for it, so
 * one of the waiting threads is the *reader*: it reads the socket, and hands each reply to the
 * ticket with its id. The other waiting threads are *followers*.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/descriptor.h"
#include "common/base/lock.h"
#include "common/base/table.h"
#include "libclient/connection/outbox.h"
#include "proto/wire/dial.h"

/* How often a thread that is waiting past its limit checks whether the daemon answers. */
#define CONNECTION_CHECK_NS (100 * MILLISECOND)

/* Stands for a reply that is expected over the socket. */
struct ticket {
    uint64_t id; /* 0 until connection_expect() registers the ticket. */
    /* Set once, under the connection's lock. It may be read without the lock. */
    _Atomic(Wsd__Reply *) reply;
    /* If not NULL, this is called just after `reply` is set, still under the lock. */
    void (*on_reply)(struct ticket *ticket);
};

struct connection {
    struct kept_fd socket; /* Non-blocking. */

    /* Guards the fields below. Nobody waits for the daemon while holding it. */
    pthread_mutex_t lock;
    struct outbox outbox;
    bool cannot_send;
    uint64_t posts_sent, posts_answered;
    uint64_t ping_ns; /* When the daemon was pinged, or 0 if any reply has come since. */
    struct wire_reader reader;
    struct table tickets; /* The tickets that still lack their reply. */
    bool has_reader;
    unsigned followers;    /* How many threads are asleep on `turn`. */
    _Atomic uint32_t turn; /* A futex that changes each time the reader finishes. */
    /* Whether reading has failed. Input is then discarded until the daemon closes the socket. */
    bool spoilt;
    /*
     * Whether the connection has ended. From then on the daemon runs no callback of this client,
     * and the fields below do not change. It is set after them, and may be read without the lock.
     */
    _Atomic bool ended;
    bool announced_shutdown, resets_modules;
    struct error why_ended;
};

/* Takes the socket and the reader of `dial`. Given NULL, the connection has ended already. */
void connection_init(struct connection *connection, struct dial *dial);
void connection_deinit(struct connection *connection);

/* Registers a zeroed ticket, and gives it an id. -EAGAIN: `most` tickets are waiting already. */
int connection_expect(struct connection *connection, struct ticket *ticket, uint64_t most);

/*
 * Unregisters a ticket, and frees its reply. A reply that comes later is dropped. Harmless for a
 * zeroed ticket.
 */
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

/*
 * Sends a request without blocking. Its reply is only counted, and then dropped. Returns the
 * request's number, for connection_has_answered().
 */
uint64_t connection_post(struct connection *connection, Wsd__Request *request);

/*
 * Calls connection_post() with a request that does nothing. Its answer shows that the daemon has
 * read all earlier requests.
 */
uint64_t connection_ping(struct connection *connection);

/* Whether the daemon has answered that request from connection_post(), or never will. */
bool connection_has_answered(struct connection *connection, uint64_t post);

static inline bool ticket_is_answered(const void *ticket)
{
    return atomic_load(&((const struct ticket *)ticket)->reply);
}

/* Hands out replies until is_over(context). Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int connection_await(struct connection *connection, bool (*is_over)(const void *context),
                     const void *context, uint64_t deadline_ns, struct error *error);

/* Hands out replies until the deadline, or until the connection ends. Signals do not stop it. */
void connection_drain(struct connection *connection, uint64_t deadline_ns);

/* Waits for the connection to end. -ETIME: the limit came first. */
int connection_await_end(struct connection *connection, uint64_t limit_ns, struct error *error);

/*
 * Pings the daemon, and fails with -ETIME once it has not answered for a second. A thread whose
 * time limit has passed calls this every CONNECTION_CHECK_NS. A daemon that is running enforces the
 * limit itself, so the thread gives up only on one that does not answer.
 */
int connection_check_answers(struct connection *connection, struct error *error);

/*
 * Returns a short limit for connection_call(), for a request that is worth waiting for only if the
 * daemon is running.
 */
uint64_t connection_brief_limit(struct connection *connection);

/*
 * Sends a request and waits for its reply. It fails unless the reply has the body `expected`. If
 * the daemon goes away, it returns -ESHUTDOWN when the request is known to have had no effect, and
 * otherwise -ECONNRESET. Past `limit_ns` it may fail as connection_check_answers() does, and the
 * request may still take effect.
 */
int connection_call(struct connection *connection, Wsd__Request *request, int fd,
                    Wsd__Reply__BodyCase expected, Wsd__Reply **out, uint64_t limit_ns,
                    struct error *error);

static inline bool connection_was_lost(int result)
{
    return result == -ESHUTDOWN || result == -ECONNRESET;
}

/* Reads the socket without waiting. Returns -ECONNRESET if the connection has ended, or else 0. */
int connection_check(struct connection *connection, struct error *error);
