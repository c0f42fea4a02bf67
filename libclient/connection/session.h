/*
 * One connection to one daemon. A client outlives its sessions. Each call holds the one that it was
 * started on, so that its slot stays mapped whatever other threads do about a daemon that has gone.
 */
#pragma once

#include "libclient/connection/ring.h"

struct session {
    uint64_t references; /* Under the client's lock. */
    uint64_t serial;     /* Tells it from every other. Never 0. */
    uint32_t workers;
    uint64_t max_jobs;
    uint64_t abilities;
    struct connection connection;
    struct ring ring;
};

/* Takes the connection from `dial`; or, given NULL, is a session that has ended already. */
int session_new(struct dial *dial, struct session **out, struct error *error);

/* These two need the client's lock. The second accepts NULL. */
struct session *session_ref(struct session *session);
void session_unref(struct session *session);

/* In a child of fork(): ends it here, and leaves the parent's connection alone. */
void session_disown(struct session *session);

static inline bool session_is_able(const struct session *session, uint64_t ability)
{
    return session->abilities & ability;
}

/* Whether a job that has been offered in the ring will be run. See pool_status_is_open(). */
static inline bool session_has_open_ring(const struct session *session)
{
    return session->ring.pool_status && pool_status_is_open(session->ring.pool_status) &&
           !connection_has_ended(&session->connection);
}

/* The pool may be resized, which only the board shows. */
static inline uint32_t session_workers(const struct session *session)
{
    return session->ring.pool_status ? session->ring.pool_status->seat_count : session->workers;
}
