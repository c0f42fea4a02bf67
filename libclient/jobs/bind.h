/*
 * Naming a call's callback, buffers and inputs as the client's present daemon knows them. Both
 * functions need the client's lock, and may drop it to wait for the daemon.
 */
#pragma once

#include "libclient/handle/handle.h"

/*
 * Ties a call that has not started to the client's present session, and registers there all that it
 * needs. If that session is lost meanwhile, the call has a ticket, and sending it will say so.
 */
int call_bind(ws_client *client, struct outgoing_job *outgoing, bool wants_slot,
              struct error *error);

/* Binds again the calls whose session is no longer the client's; or only those that have tickets.
 */
int calls_rebind(ws_client *client, struct outgoing_job *outgoing, size_t count, bool only_tickets,
                 struct error *error);
