/*
 * A parallel loop. A *piece* is a range of the loop that one worker owns, and the loop starts as
 * one piece. A worker runs its piece chunk by chunk, and splits off half of it whenever its deque
 * is empty. So the number of splits follows the number of idle workers, and not the size of the
 * loop.
 */
#pragma once

#include "common/runtime/job.h"

/* Runs the job's first piece. Returns false if it has failed the job for lack of memory. */
bool loop_run(struct job *job, struct worker *worker);
