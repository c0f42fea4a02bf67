/*
 * Containing jobs that crash or will not stop. All of this is for the control thread.
 *
 * A job is *aborted* when one of its callbacks crashes, or outlasts its cancellation by the grace
 * period. No more of its code is started. Each of its threads ends its chunk, or *retires* (stops
 * for good) at its next fork or join, or after the grace period is retired by force.
 *
 * A job that has lost a thread is *faulted*, and cannot end by itself. Once no thread is left in
 * it, a worker destroys its scratch space, and its failure is reported.
 */
#pragma once

#include "daemon/workers/worker_state.h"

struct faulted_job {
    struct pool_job *job;
    struct faulted_job *next;
    struct task clean_up; /* This destroys the scratch space that no retired thread holds. */
    /* Whether that task is queued. Its worker clears this once it is in the job. */
    _Atomic bool is_queued;
};

/* What is kept about one worker. A worker retires only once, so its fault needs no allocation. */
struct fault_state {
    uint64_t cancelled_ns; /* When its job was first seen to be cancelled, or 0. */
    struct job_fault cause;
    struct faulted_job job, stream;
};

struct faulted_jobs {
    uint64_t grace_ns;
    /* Takes and releases the shared locks that are not the pool's. See fault.h, step 3. */
    void (*await_shared_locks)(void);

    struct faulted_job *first;
    uint32_t retired;     /* How many workers have retired. */
    bool has_empty_seat;  /* Whether no thread could be started in place of one of them. */
    bool has_lost_a_lock; /* Whether one may hold a shared library's lock. See library_calls.h. */
};

/*
 * Deals with a worker that has crashed, or whose job is cancelled. It needs the worker's lock, and
 * a job there, which it takes away if the thread has retired. Returns whether to look again soon.
 */
bool faulted_jobs_inspect(struct faulted_jobs *faulted, struct worker_state *state,
                          struct fault_state *fault, uint64_t now);

/* Reports the faulted jobs that no thread is in any more, and returns whether others are left. */
bool faulted_jobs_clear(struct faulted_jobs *faulted, struct workers *workers);
