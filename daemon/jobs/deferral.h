/*
 * Jobs that wait for something other than a worker. A job is *deferred* until those that it comes
 * after have ended, and a foreach's stream until its client has sent every batch.
 *
 * All of these need the account's lock.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

static inline bool deferral_holds(const struct pool_job *job)
{
    return !list_is_empty(&job->deferred);
}

static inline void deferral_begin(struct pool_job *job)
{
    list_append(&job->account->deferred, &job->deferred);
    atomic_fetch_add(&job->flow->jobs_deferred, 1);
    job->account->open_streams += pool_job_is(job, KIND_EACH);
}

/* Queues the job's start, if the job is deferred. The job may then be gone at once. */
static inline void deferral_end(struct pool_job *job)
{
    if (!deferral_holds(job))
        return;
    list_unlink(&job->deferred);
    atomic_fetch_sub(&job->flow->jobs_deferred, 1);
    job->account->open_streams -= pool_job_is(job, KIND_EACH);
    dependencies_stop_waiting(&job->base.after);
    job->ready_ns = now_ns();
    job_queue(&job->base, &job->base.start);
}
