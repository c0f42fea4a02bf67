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

/* Where the next entry's job is waited for, if there is an entry. Only a hint. */
static inline uint32_t ring_next_waiter_seat(const struct account *account)
{
    const struct channel *channel = account->channel;
    const uint64_t entry =
        atomic_load(&channel->ring[atomic_load(&account->ring_head) % CHANNEL_SLOTS]);
    return atomic_load_explicit(&channel->slots[ring_entry_slot(entry)].waiter_seat,
                                memory_order_relaxed);
}

/* Takes one entry. NULL: another worker was first, or the job was withdrawn or is refused. */
struct task *ring_take(struct pool *pool, struct account *account);

/* Tells the client to use the doorbell for its next job. Fails if a job has come already. */
bool ring_unwatch(struct account *account);
