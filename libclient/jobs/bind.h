/*
 * Binding gives a call the ids by which the client's present daemon knows its callback, buffers and
 * inputs. Both functions need the client's lock, and may drop it to wait for the daemon.
 */
#pragma once

#include "libclient/handle/handle.h"

/*
 * Ties a call that has not started to the client's present session, and registers there all that it
 * needs. If that session is lost meanwhile, this still succeeds. The call then goes over the
 * socket, and sending it reports the loss.
 */
int call_bind(ws_client *client, struct outgoing_job *outgoing, bool wants_slot,
              struct error *error);

/*
 * Binds again the calls whose session is no longer the client's. With `only_tickets`, it skips
 * those that have no ticket.
 */
int calls_rebind(ws_client *client, struct outgoing_job *outgoing, size_t count, bool only_tickets,
                 struct error *error);
