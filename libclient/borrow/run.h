/*
 * Running a local job from its start to its end, for a thread that waits for it. The thread stands
 * in for a worker, and takes only that job's tasks. So it may hold a lock that other jobs want.
 */
#pragma once

#include "libclient/borrow/borrowed_host.h"
#include "libclient/connection/forecast.h"

/*
 * Runs the job, whose outcome can then be read from it. It sets the job's `on_end`. `forecast` may
 * be NULL, and otherwise it is consulted and updated.
 */
void borrowed_job_run(struct borrowed_job *job, struct forecast *forecast);
