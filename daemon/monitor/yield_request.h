/*
 * How the monitor asks a worker inside a callback to check its share, and tells whether it is being
 * ignored. All of these need the post's lock, and a job there.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/* Only a hint, so it is repeated in every round. */
void request_yield(struct worker_state *state, uint64_t now);

/* For two rounds, give or take. */
bool yield_request_is_unanswered(const struct worker_state *state, uint64_t now);

/*
 * Whether it has had no CPU to answer with. Another thread in its place would only wait for one
 * too, and keep the rest waiting longer. This costs system calls.
 */
bool yield_request_awaits_cpu(struct worker_state *state);
