/* Starting jobs without waiting: all are checked before any starts. */
#pragma once

#include "libclient/handle/handle.h"

/* As ws_submit(), for the parts of a foreach. It waits for room in a full queue. */
int submit_part(ws_client *client, const ws_job *job, const struct call_options *options,
                ws_future **out, struct error *error);

/* As ws_parallel_for(), for a job with a time limit, whose future can outlast the call. */
int submit_and_wait(ws_client *client, const ws_job *job, struct error *error);
