/*
 * A record of which job ran when, on one seat. It is fed by the posts' meters, for which it costs
 * one load while it is off.
 */
#pragma once

#include "daemon/accounts/account.h"

/* It copies the names, since the client may be gone when it is read. */
struct stretch {
    uint64_t start_ns, end_ns;
    struct client_identity client;
    uint64_t job;
    char callback[32];
};

/* Zeroed, it is off and empty. */
struct trace {
    _Atomic size_t most; /* 0 while it is off. Changed under the lock. */
    pthread_mutex_t lock;
    /* Under the lock while it is on, and otherwise the control thread's. */
    struct stretch *stretches;
    size_t count, room;
    uint64_t dropped;
};

/* Turns the trace on, with room for `most` stretches; or turns it off, given 0. */
void trace_set_limit(struct trace *trace, size_t most);
void trace_clear(struct trace *trace); /* Stops it too. */

static inline bool trace_is_on(const struct trace *trace)
{
    return atomic_load_explicit(&trace->most, memory_order_relaxed);
}

void trace_add(struct trace *trace, const struct client_identity *client, uint64_t job,
               const char *callback, uint64_t start_ns, uint64_t end_ns);
