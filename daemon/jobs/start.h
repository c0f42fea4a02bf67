/* A job's first strand, according to its kind. */
#pragma once

#include "daemon/jobs/job.h"

/* As job_request.run. */
void start_job(struct task *task, struct worker *worker);
