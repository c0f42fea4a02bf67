/* Starting jobs without waiting: all are checked before any starts. */
#pragma once

#include "libclient/call.h"

/* As ws_submit(), for the parts of a foreach. It waits for room in a full queue. */
int submit_part(ws_client *client, const ws_job *job, const struct purpose *purpose,
                ws_future **out, struct error *error);
