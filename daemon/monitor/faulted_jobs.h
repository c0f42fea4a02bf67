/*
 * Containment. A job is *aborted* when one of its callbacks crashes, or outlives its cancellation
 * by the grace. Nothing more of it is started, and each of its threads ends its chunk, or retires
 * at its next fork or join, or after the grace where it stands. A job that has lost a thread is a
 * *wreck*: it cannot end by itself. Once no thread is left in it, a worker destroys its scratch
 * space, and it is abandoned.
 *
 * All of this is for the control thread.
 */
#pragma once

#include "daemon/jobs/job.h"

struct faulted_jobs {
    struct pool *pool;
    uint64_t grace_ns;
    /* Called once for each job that loses a thread, with the cause. */
    void (*report)(const struct job *job, const struct error *cause);
    /* Takes and releases the shared locks that are not the pool's. See fault.h, step 3. */
    void (*await_shared_locks)(void);

    struct job *first;
    uint32_t retired;     /* Threads, ever. */
    bool has_empty_seat;  /* No thread could be started in place of one of them. */
    bool has_lost_a_lock; /* One of them may hold a shared library's. See library_calls.h. */
};

/*
 * Needs the post's lock, and a job there, which it takes away if the thread has stopped. Returns
 * whether the post needs another look.
 */
bool faulted_jobs_inspect(struct faulted_jobs *faulted, struct worker_state *state, uint64_t now);

/* Abandons the wrecks that no thread is in, and returns whether any are left. */
bool faulted_jobs_clear(struct faulted_jobs *faulted);
