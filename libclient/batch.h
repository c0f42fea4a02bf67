/* Starting jobs over the socket: those of a client without a ring, and those that got no slot. */
#pragma once

#include "libclient/call.h"

/*
 * Sends the orders that have tickets, which must be registered, in as many frames as it takes. On
 * failure, those from *started on were not started.
 */
int batch_send(struct link *link, const struct order *orders, size_t count, size_t *started,
               struct error *error);

/*
 * The same for calls that were prepared together. It registers their tickets, and takes those that
 * the daemon hands back to its successor.
 */
int batch_start(ws_client *client, struct order *orders, size_t count, bool waits_for_room,
                size_t *started, struct error *error);
