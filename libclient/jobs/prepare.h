/* Turns a user's ws_job into a call: checks the job, and holds the buffers of its ranges. */
#pragma once

#include "libclient/handle/handle.h"

/* Returns the user's job with every field that this version has. It may be in `room`. */
static inline const ws_job *job_widen(const ws_job *job, ws_job *room)
{
    return widen_struct(job, room, sizeof *room);
}

/* Makes the checks that need only the job, after job_widen(), and not its client or callback. */
int job_check_struct(const ws_job *job, struct error *error);

/*
 * Checks the job, and sets up `call` and `outgoing` for it. The call gets a slot if one is free and
 * the job fits, and no session if the library is to hold it. It needs the client's lock, and may
 * drop it to wait for the daemon.
 */
int call_prepare(ws_client *client, const ws_job *job, const struct call_options *options,
                 struct call *call, struct outgoing_job *outgoing, struct error *error);

/*
 * Changes a call that has ended to the job's bounds and ranges, and checks those. The rest of the
 * job must be as it was. Returns false unless each range lies in the buffer that the call holds for
 * it. The call is then only fit for call_destroy(). It needs the client's lock.
 */
bool call_refit(const ws_job *job, struct outgoing_job *outgoing);
