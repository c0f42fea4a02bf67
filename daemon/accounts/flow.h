/*
 * A flow is one client's work of one priority. It is the unit that gets a share of the pool. Its
 * work waits in the client's ring, or in one of the two queues here.
 */
#pragma once

#include "common/sched/task_queue.h"
#include "proto/shm/layout.h"

struct flow {
    /* These are constant once the flow is watched. A client without a channel has no ring. */
    alignas(CACHE_LINE) enum rank rank;
    struct channel_ring *ring;
    struct slot *slots;

    /* The number of the next ring entry. The worker that takes the entry advances it. */
    _Atomic uint32_t ring_head;
    /* How many of its threads were evicted and still run. The monitor raises it. */
    _Atomic uint32_t evicted;
    _Atomic bool is_watched; /* Written under the watch's lock. */
    /* Whether the ring's turn comes before the queue's. A hint, written by any worker, so relaxed.
     */
    _Atomic bool ring_first;
    /* Whether one of its jobs has just been cancelled. A hint, written by the monitor, so relaxed.
     */
    _Atomic bool is_unwinding;
    /* Whether `tasks` may hold a job that has failed. Anyone sets it, and the monitor clears it. */
    _Atomic bool has_failed_jobs;
    struct task_queue tasks;
    struct task_queue paused; /* A task for each thread that waits to get a seat back. */

    _Atomic uint32_t jobs_active;
    _Atomic uint32_t jobs_deferred; /* Those of them that wait. Written under the account's lock. */
    _Atomic uint64_t virtual_ns, spent_ns; /* See shares.h. */
    _Atomic uint64_t swap_due_ns;          /* See wait_claim_swap(). Any worker writes it. */
    /* The last rounds in which the monitor saw it on a seat, and unwinding. They are the monitor's.
     */
    uint64_t seated_ns, unwinding_ns;
};

/* Returns the slot that the ring's entry `number` names, or NULL if that entry is not written yet.
 */
static inline struct slot *flow_slot_at(const struct flow *flow, uint32_t number)
{
    if (!flow->ring)
        return NULL;
    const uint64_t entry = atomic_load(&flow->ring->entries[number % CHANNEL_SLOTS]);
    return ring_entry_is(entry, number) ? &flow->slots[ring_entry_slot(entry)] : NULL;
}

/*
 * Returns the slot of the next entry, or NULL. Its loads are sequentially consistent, for steps S2
 * and H2. If another worker takes the entry meanwhile, that worker is awake and will look again.
 */
static inline struct slot *flow_next_slot(const struct flow *flow)
{
    return flow_slot_at(flow, atomic_load(&flow->ring_head));
}

/* Whether the ring has a job to take, even behind an entry that the client is yet to write. */
static inline bool flow_has_backlog(const struct flow *flow)
{
    const uint32_t head = atomic_load(&flow->ring_head);
    for (uint32_t number = head; flow->ring && number - head < CHANNEL_SLOTS; number++) {
        const struct slot *slot = flow_slot_at(flow, number);
        if (slot && atomic_load(&slot->state) & SLOT_OFFERED)
            return true;
    }
    return false;
}

/*
 * Tells the client to send a Doorbell with its next job. Returns false if a job has come already.
 * The client writes its entry and then reads `watched`, so one of the two sees the other.
 */
static inline bool flow_unwatch_ring(struct flow *flow)
{
    if (!flow->ring)
        return true;
    atomic_store(&flow->ring->watched, 0);
    if (!flow_next_slot(flow))
        return true;
    atomic_store(&flow->ring->watched, 1);
    return false;
}
