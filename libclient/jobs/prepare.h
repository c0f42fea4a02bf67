/* Making a call of a user's ws_job: the library's checks, and the holding of the job's ranges. */
#pragma once

#include "libclient/handle/handle.h"

/* Checks what can be checked of a job by itself. */
int job_check_struct(const ws_job *job, struct error *error);

/*
 * Checks the job, and sets up `call` and `outgoing` for it. The call gets a slot if one is free and
 * the job fits. It needs the client's lock, and may drop it to wait for the daemon.
 */
int call_prepare(ws_client *client, const ws_job *job, const struct call_options *options,
                 struct call *call, struct outgoing_job *outgoing, struct error *error);
