/* The daemon's end of a client's submission rings. Any number of workers may read one at once. */
#pragma once

#include "daemon/pool/pool.h"

/*
 * Takes one entry. NULL: there is none, another worker was first, or it was withdrawn or refused.
 */
struct task *ring_take(struct pool *pool, struct flow *flow);

/* Tells the client to use the doorbell for its next job. Fails if a job has come already. */
bool ring_unwatch(struct flow *flow);

/* Whether it has a job still to be taken, even behind an entry that the client is yet to write. */
bool ring_has_backlog(const struct flow *flow);
