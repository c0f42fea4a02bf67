/* What the scheduler's own files share. Step numbers refer to README.md. */
#pragma once

#include <pthread.h>

#include "daemon/sched/deque.h"
#include "daemon/sched/scheduler.h"

struct seat {
    struct deque deque;
    /* The seat not to wake for what is in the deque. A hint, by the owner; relaxed. */
    _Atomic uint32_t spared;

    /* An enum seat_state, and a futex. By the worker, and by a waker in step P4. */
    alignas(SCHED_CACHE_LINE) _Atomic uint32_t state;
    /* A hint to stop spinning. Set by anyone, cleared by the worker; relaxed. */
    _Atomic bool vacate;

    /* Statistics, by the worker; relaxed. */
    alignas(SCHED_CACHE_LINE) _Atomic uint64_t steals;
    _Atomic uint64_t sleeps;
    /* The worker's own. */
    uint32_t random;
    uint64_t may_yield_ns;
    bool inbound_first;
    bool lacks_waitv;
    /* The creator's. */
    struct scheduler *scheduler;
    uint32_t index;
    int cpu;
    pthread_t thread;
};

/* Work from threads that have no deque, first in, first out. */
struct inbound {
    pthread_mutex_t lock;
    _Atomic(struct task *) head; /* Written under the lock; read without it, to see if any. */
    struct task *tail;
};

struct scheduler {
    struct seat *seats;
    uint32_t seat_count;
    uint32_t started;
    struct outside outside;
    _Atomic uint32_t spin_ns; /* A hint, by anyone; relaxed. */
    _Atomic bool stopping;

    /* A bit per seat, set from step S1 to S4 by its worker. */
    alignas(SCHED_CACHE_LINE) _Atomic uint64_t sleepers[SCHEDULER_MAX_SEATS / 64];

    alignas(SCHED_CACHE_LINE) struct inbound inbound;
};

/* For a counter that has one writer, and so needs no locked instruction. */
static inline void count_one(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* inbound.c */
void inbound_push(struct inbound *inbound, struct task *task);
struct task *inbound_pop(struct inbound *inbound);

/* sleep.c */
void sleep_notify(struct scheduler *scheduler, uint32_t spared);
void sleep_begin_search(struct seat *seat);
void sleep_end_search(struct seat *seat);
void sleep_until_woken(struct seat *seat);

/* worker.c */
void *worker_main(void *argument); /* The seat. */
