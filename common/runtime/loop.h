/*
 * A parallel loop in the pool. It starts as one piece that has every unit. A worker runs its piece
 * chunk by chunk, and splits off half for thieves when its deque is bare, so the number of splits
 * follows the number of idle workers and not the size of the loop.
 */
#pragma once

#include "daemon/jobs/job.h"

/* Runs the job's first strand; or returns false, with the job failed for lack of memory. */
bool loop_run(struct job *job, struct worker *worker);
