/* WSD_MODE=inline: whole jobs on the calling thread, as they are submitted, with no daemon. */
#pragma once

#include "libclient/handle/handle.h"
#include "libclient/jobs/stream_io.h"

/* Runs a prepared job, which needs the iterator only if it is a foreach. *result is for free(). */
int inline_run(const ws_job *job, const struct outgoing_job *outgoing,
               const struct iterator *iterator, void **result, struct error *error);

/* The same for a blocking call: prepares the job first, and delivers its result. */
int inline_call(ws_client *client, const ws_job *job, const struct iterator *iterator,
                struct error *error);
