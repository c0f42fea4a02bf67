/* WSD_MODE=inline, which runs each job on the calling thread as it is submitted, with no daemon. */
#pragma once

#include "libclient/handle/handle.h"
#include "libclient/jobs/stream_io.h"

/* Runs a prepared job. `iterator` is NULL unless it is a foreach. The caller must free *result. */
int inline_run(const ws_job *job, const struct outgoing_job *outgoing,
               const struct iterator *iterator, void **result, struct error *error);

/* Prepares a job, runs it and delivers its result, for a blocking call. */
int inline_call(ws_client *client, const ws_job *job, const struct iterator *iterator,
                struct error *error);
