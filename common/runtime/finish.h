/* The end of a job: its last strand puts the result together, and reports it to the host. */
#pragma once

#include "common/runtime/job.h"

/*
 * Ends one of the job's strands. If that was the last, it ends the job too and returns true. Either
 * way the job may be gone afterwards. In a host that has workers, `worker` may be NULL only for a
 * job that failed before it started, since no code of the module runs for that.
 */
bool job_end_strand(struct job *job, struct worker *worker);
