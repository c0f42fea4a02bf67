/*
 * What the daemon keeps for each worker: which job it is in, and what other threads need in order
 * to inspect it there.
 */
#pragma once

#include "daemon/faults/fault.h"
#include "daemon/workers/meter.h"

struct worker_state {
    /* This is the worker's own. It says which flows the worker looks at. */
    alignas(CACHE_LINE) struct flow_cursor cursor;

    /* The worker sets these before it first has a job. */
    struct pool *pool;
    struct worker *worker;
    struct guard guard;
    /* The size of the lower part of its stack, which only callbacks reach. */
    size_t deep_stack_size;

    /* While another thread holds thread.lock, the worker cannot leave its job, nor the job end. */
    struct host_thread thread;
    struct pool_job *job; /* This and entered_ns are under that lock. */
    uint64_t entered_ns;
    unsigned depth; /* How many strands of the job are on its stack. */
    struct meter meter;

    /* See seat_limit.h. The monitor may clear it, while it holds thread.lock. */
    _Atomic bool is_counted;

    /* See waiting.h. */
    struct {
        unsigned depth;
        _Atomic bool has_left_seat; /* Then it counts against the client's limit on threads. */
        struct task resume;
    } wait;
    /* The monitor sets this when it evicts the worker. It holds a reference to the account. */
    _Atomic(struct flow *) evicted_from;
};

/* The states of all of a pool's workers, by their index. */
struct workers {
    struct pool *pool;
    struct worker_state *states;
    _Atomic uint32_t count; /* Those below this may be in use. A new worker raises it. */
};

static inline struct worker_state *worker_state_of(struct host_thread *thread)
{
    return CONTAINER_OF(thread, struct worker_state, thread);
}

/* These two bracket all of a module's code on a worker. They are host.enter and host.leave. */
struct host_thread *worker_state_enter(void *context, struct worker *worker, uint64_t now);
void worker_state_leave(struct host_thread *thread);

/* Stops counting the worker as evicted, because it has a seat again or has stopped running. */
void worker_state_end_eviction(struct worker_state *state);

/* Does that, and releases its view of the flows, because it will not look for work for a while. */
void worker_state_release(struct worker_state *state);

/* Lists the words on which the clients of flows from `least_rank` up can wake the worker's seat. */
uint32_t worker_state_list_wake_words(const struct worker_state *state, enum rank least_rank,
                                      struct wake_word out[static MAX_WAKE_WORDS]);

/* Calls `visit` on each worker that is in a job, under its lock, until one call returns true. */
bool workers_visit(struct workers *workers,
                   bool (*visit)(struct worker_state *state, void *context), void *context);

/* Charges every running job for its time so far. */
void workers_meter(struct workers *workers);

/* Gives the kernel back the stack pages that callbacks used, for each worker that is in no job. */
void workers_trim_stacks(struct workers *workers);
