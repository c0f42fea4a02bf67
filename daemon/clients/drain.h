/* How the daemon leaves its clients, to stop or to renew itself, without losing a job. */
#pragma once

#include "daemon/clients/client.h"

/* From now on new jobs are handed back. Those that were offered before are still run. */
void drain_begin(struct clients *clients);

/* Once it has begun: whether every client is idle, and will stay so. */
bool drain_is_complete(struct clients *clients);

/* Begins only if all are idle, and returns whether it did. The second undoes that at once. */
bool drain_begin_if_idle(struct clients *clients);
void drain_cancel(struct clients *clients);

/* Now and then while it leaves: ends the foreaches that only wait for input. */
void drain_quiet_streams(struct clients *clients);

/* As client_announce_shutdown(), for every client. */
void drain_announce_shutdown(struct clients *clients, bool asked_for);
