/* Starting jobs over the socket: those of a client without a ring, and those that got no slot. */
#pragma once

#include "libclient/call.h"

/*
 * Sends the orders that have tickets, which must be registered, in as many frames as it takes. On
 * failure, those from *started on were not started.
 */
int batch_send(struct link *link, const struct order *orders, size_t count, size_t *started,
               struct error *error);
