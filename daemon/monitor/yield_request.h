/*
 * How the monitor asks a worker inside a callback to check its share, and tells whether the worker
 * ignores that. All of these need the worker's lock, and a job there.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/* What the monitor remembers of its request to one worker. */
struct yield_request {
    uint64_t requested_ns; /* When the request was made. */
    uint64_t reminded_ns;  /* When it was first found unanswered, if that is later. */
    /* The thread's CPU clock at that reminder, and when the thread was last seen to be runnable. */
    uint64_t reminded_cpu_ns, runnable_cpu_ns;
};

/* Asks the worker to yield. The worker may miss a request, so every round repeats it. */
void yield_request_make(struct yield_request *request, struct worker_state *state, uint64_t now);

/* Whether the worker has ignored the request for about two rounds of the monitor. */
bool yield_request_is_unanswered(const struct yield_request *request,
                                 const struct worker_state *state, uint64_t now);

/*
 * Whether the worker has had no CPU to answer with. Another thread in its place would only wait for
 * one too, and keep the rest waiting longer. This costs system calls.
 */
bool yield_request_awaits_cpu(struct yield_request *request, const struct worker_state *state);
