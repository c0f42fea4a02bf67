/* Starts jobs that have futures. All jobs of one submission are checked before any starts. */
#pragma once

#include "libclient/handle/handle.h"

/* Submits a foreach's stream or batch as ws_submit() does, but waits for room in a full queue. */
int submit_part(ws_client *client, const ws_job *job, const struct call_options *options,
                ws_future **out, struct error *error);

/*
 * Runs a job for ws_parallel_for() by way of a future. A job with a time limit needs one, because
 * an overdue job can outlast the call, and so does a job that the library holds.
 */
int submit_and_wait(ws_client *client, const ws_job *job, struct error *error);
