/* How a job leaves the pool: its outcome is reported, and all that it held is given back. */
#pragma once

#include "daemon/jobs/pool_job.h"

/* Reports the outcome of a job that the runtime has ended, and frees the job. It is host.finish. */
void job_complete(void *context, struct job_outcome *outcome);

/* Undoes job_admit() and tells nobody. Several jobs are discarded in the reverse order. */
void job_discard(struct pool_job *job);

/*
 * Reports the failure of a job that has lost a thread, and so will never end by itself. None of its
 * callbacks may be running. The job and its account are never freed.
 */
void job_abandon(struct pool_job *job);

/*
 * Ends the flow's queued jobs that failed before they started. The client's other jobs may keep
 * every worker busy for long, and a time limit must hold all the same. It is for the monitor.
 */
void jobs_end_failed_in_queue(struct flow *flow);
