/*
 * One client's work of one priority, which is the unit that gets a share of the pool. It waits in
 * the client's ring, or in a queue here.
 */
#pragma once

#include <pthread.h>

#include "common/sched/scheduler.h"
#include "proto/shm/layout.h"

/* First in, first out. */
struct task_queue {
    /* Written under the flow's lock; read without it, to see if any. */
    _Atomic(struct task *) head;
    struct task *tail;
    size_t length;
};

struct flow {
    /* Constant once it is watched. */
    alignas(CACHE_LINE) struct account *account;
    enum rank rank;
    struct channel_ring *ring; /* NULL for a client that uses only the socket. */

    /* The number of the next ring entry. Advanced by the worker that takes it. */
    _Atomic uint32_t ring_head;
    _Atomic bool is_watched;   /* Written under the watch's lock. */
    _Atomic bool ring_first;   /* A hint, by any worker; relaxed. */
    _Atomic bool is_unwinding; /* A job of it has just been cancelled. By the monitor; relaxed. */
    /* Its threads that were evicted and still run. Raised by the control thread. */
    _Atomic uint32_t evicted;
    _Atomic bool
        has_failed_jobs; /* One may be in `tasks`. Set by anyone, cleared by the monitor. */
    struct task_queue tasks;
    struct task_queue paused; /* Threads that wait to resume. */

    _Atomic uint32_t jobs_active;
    _Atomic uint32_t jobs_deferred; /* Those that wait for no worker. Under the account's lock. */
    _Atomic uint64_t virtual_ns;    /* See shares.h. */
    _Atomic uint64_t spent_ns;      /* The same. */
    _Atomic uint64_t swap_due_ns;   /* See worker_state_claim_swap(). By any worker. */
    uint64_t seated_ns;             /* The monitor's: the last round in which it had a seat. */
    uint64_t unwinding_ns;          /* The same for `is_unwinding`. */
    pthread_mutex_t lock;           /* Only the daemon's own threads ever hold it. */
};

/* Step P1 of common/sched/README.md, provided that the flow is watched. */
void flow_push(struct flow *flow, struct task_queue *queue, struct task *task);

/* The same with the oldest task of the worker's deque, if it has one and the queue has under
 * `most`. */
bool flow_push_oldest(struct flow *flow, struct worker *worker, size_t most);

/* Takes the oldest task; but given `wanted`, only if that is the one. */
struct task *flow_pop(struct flow *flow, struct task_queue *queue, const struct task *wanted);

/* Takes the tasks that `is_wanted` picks out of `tasks`, and returns them as a list. */
struct task *flow_extract(struct flow *flow, bool (*is_wanted)(const struct task *task));

/* These are sequentially consistent, for steps S2 and H2. */

static inline bool queue_has_task(const struct task_queue *queue)
{
    return atomic_load(&queue->head);
}

static inline bool flow_has_entry(const struct flow *flow)
{
    /* If `head` is overtaken meanwhile, the worker that did so is awake and will look again. */
    const uint32_t head = atomic_load(&flow->ring_head);
    return flow->ring &&
           ring_entry_is(atomic_load(&flow->ring->entries[head % CHANNEL_SLOTS]), head);
}
