/* How the daemon leaves its clients, to stop or to renew itself, without losing a job. */
#pragma once

#include "daemon/clients/client.h"

/* From now on new jobs are handed back. Those that were offered before are still run. */
void leave_begin(struct commons *commons);

/* Once it has begun: whether every client is idle, and will stay so. */
bool leave_is_ready(struct commons *commons);

/* Begins only if all are idle, and returns whether it did. The second undoes that at once. */
bool leave_if_idle(struct commons *commons);
void leave_cancel(struct commons *commons);

/* Now and then while it leaves: ends the foreaches that only wait for input. */
void leave_quiet_streams(struct commons *commons);

/* As client_bid_farewell(), for every client. */
void leave_bid_farewell(struct commons *commons, bool asked_for);
