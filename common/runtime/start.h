/* A job's first strand, according to its kind. */
#pragma once

#include "daemon/jobs/job.h"

/* As job_request.run. */
void start_job(struct task *task, struct worker *worker);

/*
 * For the monitor: ends the flow's jobs that have failed before they began. Their client's other
 * jobs may keep every worker for long, and a time limit must hold all the same.
 */
void start_none_that_failed(struct flow *flow);
