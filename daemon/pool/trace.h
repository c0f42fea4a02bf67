/*
 * A trace records which job ran when, on one seat. The workers' meters feed it. While it is off, it
 * costs them one load.
 */
#pragma once

#include "daemon/accounts/account.h"

/*
 * A time that the seat spent in one job. It has copies of the names, since the client may be gone
 * when the trace is read.
 */
struct stretch {
    uint64_t start_ns, end_ns;
    struct client_identity client;
    uint64_t job;
    char callback[32];
};

/* A zeroed trace is off and empty. */
struct trace {
    /*
     * The most stretches to keep, or 0 while the trace is off. It changes under the lock. The load
     * without the lock is relaxed, since trace_add() checks again under it.
     */
    _Atomic size_t most;
    pthread_mutex_t lock;
    /* These are under the lock while the trace is on, and otherwise the control thread's. */
    struct stretch *stretches;
    size_t count, room;
    uint64_t dropped; /* How many stretches there was no room for. */
};

/* Turns the trace on, with room for `most` stretches; or turns it off, given 0. */
void trace_set_limit(struct trace *trace, size_t most);
/* Turns the trace off, and frees its stretches. */
void trace_clear(struct trace *trace);

static inline bool trace_is_on(const struct trace *trace)
{
    return atomic_load_explicit(&trace->most, memory_order_relaxed);
}

/* Records a stretch, or extends the last one if the two are adjacent and of the same job. */
void trace_add(struct trace *trace, const struct client_identity *client, uint64_t job,
               const char *callback, uint64_t start_ns, uint64_t end_ns);
