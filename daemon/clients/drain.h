/*
 * Draining lets the clients' jobs end and takes no new ones, so that the daemon can stop or
 * re-execute itself without losing a job. All of this is for the control thread.
 */
#pragma once

#include "daemon/clients/client.h"

/*
 * Begins a drain. New jobs are handed back to their clients, but those already offered still run.
 */
void drain_begin(struct clients *clients);

/* Whether every client is idle, and will stay idle. Call it only during a drain. */
bool drain_is_complete(struct clients *clients);

/* Begins a drain only if every client is idle, and returns whether it did. */
bool drain_begin_if_idle(struct clients *clients);
/* Undoes drain_begin_if_idle(). It must come before any further request is read. */
void drain_cancel(struct clients *clients);

/* Ends the streams that are only waiting for input. Call it now and then during a drain. */
void drain_quiet_streams(struct clients *clients);

/* Calls client_announce_shutdown() for every client. */
void drain_announce_shutdown(struct clients *clients, bool asked_for);
