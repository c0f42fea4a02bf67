/* The daemon's end of a client's submission ring. Any number of workers may read it at once. */
#pragma once

#include "daemon/jobs/pool.h"

/* Sequentially consistent, for steps S2 and H2. */
static inline bool ring_has_entry(const struct account *account)
{
    /* If `head` is overtaken meanwhile, the worker that did so is awake and will look again. */
    const uint32_t head = atomic_load(&account->ring_head);
    return ring_entry_is(atomic_load(&account->channel->ring[head % CHANNEL_SLOTS]), head);
}

/* Takes one entry. NULL: another worker was first, or the job was withdrawn or is refused. */
struct task *ring_take(struct pool *pool, struct account *account);

/* Tells the client to use the doorbell for its next job. Fails if a job has come already. */
bool ring_unwatch(struct account *account);
