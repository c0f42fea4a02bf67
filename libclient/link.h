/*
 * The socket to the daemon, shared by any number of threads. The library has no thread of its own,
 * so one of those that wait does the reading, and hands each reply to the ticket with its id.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "proto/dial.h"
#include "proto/table.h"

struct ticket {
    uint64_t id; /* 0 unless it is registered. */
    /* Set once, under the link's lock; may be read without it. */
    _Atomic(Wsd__Reply *) reply;
    /* Unless NULL, called just after that, still under the lock. */
    void (*on_reply)(struct ticket *ticket);
};

struct link {
    int socket;
    pthread_mutex_t send_lock;

    pthread_mutex_t lock; /* For all that follows. */
    struct wire_reader reader;
    struct table tickets; /* Those that still lack their reply. */
    bool has_reader;
    unsigned followers;    /* Threads asleep on `turn`, */
    _Atomic uint32_t turn; /* which changes whenever the reader has had one. */
    bool spoilt;
    /* Set last. From then on no callback of the client's runs there, and these don't change. */
    _Atomic bool ended;
    bool bade_farewell;
    struct error why_ended;
};

/* Takes the socket and the reader of `dial`. Given NULL, the link has ended. */
void link_init(struct link *link, struct dial *dial);
void link_deinit(struct link *link);

/* Gives a zeroed ticket its id. -EAGAIN: `most` are waiting already. */
int link_expect(struct link *link, struct ticket *ticket, uint64_t most);

/* Frees the ticket's reply, or sees that it will be dropped. Harmless for a zeroed ticket. */
void link_forget(struct link *link, struct ticket *ticket);

static inline bool link_has_ended(const struct link *link)
{
    return atomic_load(&link->ended);
}

/* Sends `fd` along unless it is -1. -ESHUTDOWN: the daemon has gone, and did not get it. */
int link_send(struct link *link, Wsd__Request *request, int fd, struct error *error);

static inline bool ticket_is_answered(const void *ticket)
{
    return atomic_load(&((const struct ticket *)ticket)->reply);
}

/* Hands out replies until is_over(context). Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int link_await(struct link *link, bool (*is_over)(const void *context), const void *context,
               uint64_t deadline_ns, struct error *error);

/* The same until the deadline, or the link's end. */
void link_drain(struct link *link, uint64_t deadline_ns);

/*
 * Sends a request and waits for its reply, which is a failure unless it has the body `expected`.
 * If the daemon goes: -ESHUTDOWN when the request is known to have had no effect, else -ECONNRESET.
 */
int link_call(struct link *link, Wsd__Request *request, int fd, Wsd__Reply__BodyCase expected,
              Wsd__Reply **out, struct error *error);

static inline bool link_was_lost(int result)
{
    return result == -ESHUTDOWN || result == -ECONNRESET;
}

/* -ECONNRESET if the daemon has closed the connection. */
int link_check(struct link *link, struct error *error);
