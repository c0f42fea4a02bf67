/* ws_parallel_for() for a local callback. The calling thread stands in for a worker. */
#pragma once

#include "libclient/handle/handle.h"

/* Returns the routine of a local callback, or NULL for any other id. It takes the client's lock. */
const struct routine *local_routine_of(ws_client *client, ws_callback_id callback);

/* Runs a loop of a local callback that has no `after` and no time limit. */
int local_loop_run(ws_client *client, const ws_job *job, struct error *error);
