/* The daemon as the scheduler's task source: an idle worker gets its next task from a flow here. */
#pragma once

#include "daemon/workers/worker_state.h"

/* Starts workers->pool. Call workers_stop() even on failure. */
int workers_start(struct workers *workers, const struct scheduler_options *options,
                  struct error *error);
void workers_stop(struct workers *workers);
