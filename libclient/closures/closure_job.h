/* Jobs whose callbacks are plain functions with a pointer, and no entry that was resolved. */
#pragma once

#include "libclient/closures/process_client.h"

/*
 * Sets up a job of the process's client for the indices [begin, end). `closure` becomes the
 * callback's ws_args(). In WSD_MODE=inline, or if no thread can be started, the job has no
 * borrower, and whichever thread runs it runs all of it.
 */
void closure_job_init(struct borrowed_job *job, ws_client *client, const struct routine *routine,
                      const ws_options *options, int64_t begin, int64_t end, const void *closure);

/* Returns the status of a job that has ended, and sets ws_last_error() unless it is 0. */
int closure_job_status(const struct job *job);

/* Returns this thread's forecast for a function. A few functions have to share each. */
struct forecast *closure_forecast(uintptr_t function);
