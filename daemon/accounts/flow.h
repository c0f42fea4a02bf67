/*
 * A flow is one client's work of one priority. It is the unit that gets a share of the pool. Its
 * work waits in the client's ring, in its loan table, or in one of the two queues here.
 */
#pragma once

#include "common/sched/task_queue.h"
#include "proto/shm/layout.h"

/* What is counted of each flow, for reports. */
enum flow_count {
    COUNT_CPU_NS,
    COUNT_STARTS,    /* Jobs, batches and loans that have reached a seat. */
    COUNT_QUEUED_NS, /* How long those were ready before that. */
    COUNT_SUCCEEDED, /* The next five count the jobs that have a callback, by their outcome. */
    COUNT_FAILED,
    COUNT_CANCELLED,
    COUNT_TIMED_OUT,
    COUNT_CRASHED,
    COUNT_LOANS,
    COUNT_RECALLED,
    COUNT_OVERDUE,
    FLOW_COUNTS,
};

struct flow {
    /* These are constant once the flow is watched. The pointers are into its channel, if any. */
    alignas(CACHE_LINE) enum rank rank;
    struct channel_ring *ring;
    struct slot *slots;
    struct loan_table *loans;
    /* See flow_served_rank(). The control thread writes it. It only steers, so it is relaxed. */
    _Atomic enum rank served_rank;

    /* The number of the next ring entry. The worker that takes the entry advances it. */
    _Atomic uint32_t ring_head;
    /*
     * How many of the flow's threads were evicted and still run. The monitor raises it, and
     * worker_state_end_eviction() lowers it.
     */
    _Atomic uint32_t evicted;
    /* Whether the flow is watched. It is written under the watch's lock. See `jobs_active`. */
    _Atomic bool is_watched;
    /*
     * Whether the ring's turn comes before the queue's, and a loan's before both. Any worker writes
     * them. They are only hints, so they are relaxed.
     */
    _Atomic bool ring_first, loan_first;
    /*
     * Whether one of its running jobs has just been cancelled, which puts the flow ahead of its
     * user's others. The monitor writes it. It is only a hint, so it is relaxed.
     */
    _Atomic bool is_unwinding;
    /* Whether `tasks` may hold a job that has failed. Anyone sets it, and the monitor clears it. */
    _Atomic bool has_failed_jobs;
    struct task_queue tasks;
    struct task_queue paused; /* A task for each thread that waits to get a seat back. */

    /*
     * How many jobs the flow has. Whichever thread admits or ends a job writes it. A new job raises
     * it and then reads `is_watched`, while watch_prune() clears that and then reads this.
     */
    _Atomic uint32_t jobs_active;
    _Atomic uint32_t loans_out; /* How many are loans. Lenders write it. Only a hint. */
    /* How many of the active jobs are deferred. It is written under the account's lock. */
    _Atomic uint32_t jobs_deferred;
    /*
     * The flow's virtual time (see shares.h), and the real time that it has been charged. Any
     * thread writes them. They only steer, so they are relaxed.
     */
    _Atomic uint64_t virtual_ns, spent_ns;
    /*
     * When a worker may next swap with a paused thread. Any worker writes it; see
     * wait_claim_swap().
     */
    _Atomic uint64_t swap_due_ns;
    /*
     * The times of the last load samples in which the flow was busy, and had a use for workers. The
     * worker that samples the load writes them. They only steer, so they are relaxed.
     */
    _Atomic uint64_t busy_ns, parallel_ns;
    /*
     * The times of the last rounds in which the monitor saw the flow on a seat, and saw it
     * unwinding. Only the monitor uses them.
     */
    uint64_t seated_ns, unwinding_ns;
    /* Any thread adds to these. They order nothing, so they are relaxed. */
    _Atomic uint64_t counts[FLOW_COUNTS];
};

/*
 * Returns the rank at which the pool serves the flow. That differs from `rank`, which the client
 * chose and which says where its work waits, if the client's priority has been changed from
 * outside.
 */
static inline enum rank flow_served_rank(const struct flow *flow)
{
    return atomic_load_explicit(&flow->served_rank, memory_order_relaxed);
}

static inline void flow_count(struct flow *flow, enum flow_count count, uint64_t amount)
{
    atomic_fetch_add_explicit(&flow->counts[count], amount, memory_order_relaxed);
}

/* Returns the slot that the ring's entry `number` names, or NULL if that is not written yet. */
static inline struct slot *flow_slot_at(const struct flow *flow, uint32_t number)
{
    if (!flow->ring)
        return NULL;
    const uint64_t entry = atomic_load(&flow->ring->entries[number % CHANNEL_SLOTS]);
    return ring_entry_is(entry, number) ? &flow->slots[ring_entry_slot(entry)] : NULL;
}

/*
 * Returns the slot of the next entry, or NULL. Its loads are sequentially consistent, for steps S2
 * and H2 in common/sched/README.md. If another worker takes the entry meanwhile, that worker is
 * awake and will look again.
 */
static inline struct slot *flow_next_slot(const struct flow *flow)
{
    return flow_slot_at(flow, atomic_load(&flow->ring_head));
}

/* Whether the client has asked for a loan that `seat` could grant; or any seat, given NO_SEAT. */
static inline bool flow_wants_loan(const struct flow *flow, uint32_t seat)
{
    return flow->loans && (seat == NO_SEAT ? atomic_load(&flow->loans->wanted[flow->rank]) != 0
                                           : loan_table_wants(flow->loans, flow->rank, seat));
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
    if (!flow_next_slot(flow) && !flow_wants_loan(flow, NO_SEAT))
        return true;
    atomic_store(&flow->ring->watched, 1);
    return false;
}
