/*
 * A job in the pool: the runtime's job, with what the daemon needs to know of it. admission.h makes
 * one, and completion.h ends it.
 */
#pragma once

#include "daemon/pool/pool.h"

/* Where a job's outcome goes. `ended` is called once, on any thread. */
struct job_reply {
    void (*ended)(void *context, const struct job_outcome *outcome);
    void *context;
};

/* What the daemon tracks of a foreach's stream. See streams_end_quiet(). */
struct stream_state {
    _Atomic uint64_t covered; /* The indices that batches have dealt with, or that precede them. */
    uint64_t end;             /* The highest end of any batch. Under the account's lock. */
    /* The rest is the control thread's. */
    uint64_t seen_covered, quiet_since_ns;
    bool is_late; /* Whether it was admitted while the daemon was draining. */
};

/* What the daemon knows of a seat that it has lent. Only its atomic fields change. */
struct loan {
    uint32_t seat;
    uint32_t granted;   /* The seat's word, as the lender wrote it. */
    uint32_t placement; /* The pool status's, at the grant. */
    uint64_t start_ns;
    _Atomic uint64_t recalled_ns; /* Set once, by the lender or the monitor. */
    _Atomic bool is_overdue;      /* Whether the monitor has found it late in coming back. */
    _Atomic bool is_written_off;  /* Set by the monitor. */
};

/* Why a job has lost a thread. */
struct job_fault {
    struct error cause;
    uint64_t address; /* As in struct job_outcome. */
};

struct pool_job {
    struct job base;
    struct pool *pool;
    struct account *account;
    struct flow *flow;
    uint64_t number; /* Its number among its account's jobs, for reports. */
    struct job_reply reply;
    _Atomic uint32_t references; /* These keep only its memory. */
    uint64_t ready_ns; /* Since when it has waited for its first seat. 0 once it has had one. */

    /* Set once, under the account's lock. Its callbacks then have only the grace period left. */
    _Atomic bool is_cancelled;
    const struct job_fault *fault; /* Set by the monitor, if the job has lost a thread. */

    /* These are under the account's lock. */
    struct list link;          /* In the account's jobs. */
    struct list deferred;      /* In the account's deferred jobs, while its start is held back. */
    struct job_record *record; /* NULL if it has no name. */
    struct stream_state stream;

    struct loan loan; /* Only for a job of KIND_LOAN. */

    /* What it has used, and holds until it ends. Any worker adds to the first two, relaxed. */
    _Atomic uint64_t cpu_ns;
    _Atomic int64_t follow_ups;
    uint64_t charged_bytes; /* 0 if it is not charged to the quota at all. */
    void *args;
    size_t range_count;
    ws_range ranges[WS_MAX_RANGES];
    struct buffer *buffers[WS_MAX_RANGES];
};

static inline struct pool_job *pool_job_of(const struct job *base)
{
    return CONTAINER_OF(base, struct pool_job, base);
}

/* Returns a batch's stream, and for any other job the job itself. */
static inline struct pool_job *pool_job_owner(const struct pool_job *job)
{
    return pool_job_of(job->base.owner);
}

static inline bool pool_job_is(const struct pool_job *job, enum routine_kind kind)
{
    return job->base.routine->kind == kind;
}

/* Whether operators see the job. Batches, and jobs that only wait, are the library's own means. */
static inline bool pool_job_has_callback(const struct pool_job *job)
{
    return !pool_job_is(job, KIND_BATCH) && !pool_job_is(job, KIND_JOIN);
}

/* Whether the job must not run because its client is paused. A job that is stopping may run. */
static inline bool pool_job_is_held(const struct pool_job *job)
{
    return atomic_load(&job->account->is_paused) && !atomic_load(&job->account->closed) &&
           !atomic_load(&job->is_cancelled) && !atomic_load(&pool_job_owner(job)->is_cancelled);
}

/* A reference that outlasts the job's end is good only for cancel_job(). */
static inline void pool_job_unref(struct pool_job *job)
{
    if (atomic_fetch_sub(&job->references, 1) == 1)
        free(job);
}
