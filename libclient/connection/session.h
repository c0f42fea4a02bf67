/*
 * A session is one connection to one daemon. A client outlives its sessions. Each call holds a
 * reference to the session that it was started on, so its slot stays mapped even if another thread
 * reattaches the client.
 */
#pragma once

#include "libclient/connection/ring.h"

struct session {
    _Atomic uint64_t references;
    uint64_t serial; /* Unique in this process, and never 0. */
    uint32_t workers;
    uint64_t max_jobs;
    uint64_t abilities;
    struct connection connection;
    struct ring ring;
};

/* Makes a session that takes the connection from `dial`. Given NULL, it has ended already. */
int session_new(struct dial *dial, struct session **out, struct error *error);

/* Taking a reference needs another, or the lock of the session's client. Dropping accepts NULL. */
struct session *session_ref(struct session *session);
void session_unref(struct session *session);

/* Ends the session in a child of fork(), and leaves the parent's connection alone. */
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

/* Returns the pool's size. Only the pool status shows a resize, so that is used if it is mapped. */
static inline uint32_t session_workers(const struct session *session)
{
    return session->ring.pool_status ? session->ring.pool_status->seat_count : session->workers;
}
