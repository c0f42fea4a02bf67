/* The way into the runtime: setting a job up, and running its first strand. */
#pragma once

#include "common/runtime/strand.h"

/*
 * Sets up a zeroed job from a spec that job_spec_check() has passed. It borrows `args` and
 * `ranges`. With WS_FIXED_SPLIT, the loop is cut for that many `workers`.
 */
void job_init(struct job *job, const struct routine *routine, const struct job_spec *spec,
              const void *args, const ws_range *ranges, uint32_t workers);

/* What job->start runs. Given no worker, it runs the whole job on this thread. */
void job_start(struct task *task, struct worker *worker);

/* Runs the .each callback on the batch, and returns the callback's value. */
int strand_run_batch(struct strand *strand, struct batch *batch);
