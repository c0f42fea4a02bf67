/*
 * A worker's post: which job it is in, for the monitor to inspect; the meter that charges its time
 * to that job; and what the monitor asks of it.
 */
#pragma once

#include "daemon/faults/fault.h"
#include "daemon/share/shares.h"

struct job;
struct pool;
struct strand;

struct worker_state {
    /* The worker's own. */
    alignas(CACHE_LINE) struct watch_view *view;
    struct flow_cursor cursor;
    unsigned depth;      /* Strands on its stack. */
    unsigned wait_depth; /* Waits that it is in. */
    struct task resume;

    /* Set before it first has a job. */
    struct pool *pool;
    struct worker *worker;
    struct guard guard;
    size_t deep_stack_size; /* The lower part of its stack, which only callbacks reach. */

    /* While another thread holds this, the worker cannot leave its job, nor the job end. */
    pthread_mutex_t lock;
    struct job *job;
    struct strand *spawners; /* Its strands that may have follow-ups, the innermost first. */
    uint64_t requested_ns;   /* When `attention` was last raised. */
    uint64_t reminded_ns;    /* When it was first found still raised, if that is later. */
    uint64_t cancelled_ns;   /* When its job was first seen to be overdue, or 0. */
    /* The thread's CPU clock at that reminder, and when it was last seen to be runnable. */
    uint64_t reminded_cpu_ns, runnable_cpu_ns;

    /* By both; relaxed. */
    _Atomic uint64_t metered_ns; /* Until when the job has been charged. */
    _Atomic uint32_t seat;
    _Atomic bool is_yield_requested; /* Asks for a look at its share, at the next fork or chunk. */
    _Atomic bool is_waiting;
    _Atomic bool has_left_seat; /* And so counts against the client's limit on threads. */

    _Atomic(struct flow *) evicted_from; /* Set on eviction. It holds the account. */
    struct error cause;                  /* Its guard's fault in words, by the monitor. */
};

/* Bracket every call into a module. They nest, within one job. */
void worker_state_enter(struct worker_state *state, struct job *job, struct worker *worker,
                        uint64_t now);
void worker_state_leave(struct worker_state *state);

/*
 * These two are for the worker, or under the lock, while there is a job. The first returns the time
 * since the meter was last read, which is still to be charged to the job. The second charges it.
 */
uint64_t meter_read(struct worker_state *state, uint64_t now);
void meter_charge(struct worker_state *state, uint64_t now);

/* Calls `visit` on each post that has a job, under its lock, until one call returns true. */
bool workers_visit(struct pool *pool, bool (*visit)(struct worker_state *state, void *context),
                   void *context);

/* Brings every meter up to date. */
void workers_meter(struct pool *pool);

/* Gives back the pages that callbacks have used of the stacks of workers that are in no job. */
void workers_trim_stacks(struct pool *pool);

/* Around a wait, in which a spare thread has its seat if the client's limit allows. They nest. */
void wait_begin(struct worker_state *state);
void wait_end(struct worker_state *state);

/*
 * Gives up its seat, and waits for its flow's next turn. False: there is no thread to take over, or
 * it is in a wait already.
 */
bool wait_for_turn(struct worker_state *state);

/*
 * Now and then tells one of a flow's threads to pause for one that is paused. That would otherwise
 * wait until the rest ran out of forks, which the client may not let them do before it has ended.
 */
bool worker_state_claim_swap(struct worker_state *state, uint64_t now);

/* For one that was evicted, and now has a seat or has stopped running. Otherwise harmless. */
void worker_state_end_eviction(struct worker_state *state);

/* The same, and lets go of its view. */
void worker_state_release(struct worker_state *state);
