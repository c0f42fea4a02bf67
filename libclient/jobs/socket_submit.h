/* Starting jobs over the socket: those of a client without a ring, and those that got no slot. */
#pragma once

#include "libclient/handle/call.h"

/*
 * Sends orders that fit in one frame, whose tickets are registered. *post is as from link_post().
 */
int batch_post(struct link *link, const struct order *orders, size_t count, uint64_t *post,
               struct error *error);

/*
 * Starts the calls that have tickets, which were prepared together, in as many frames as it takes.
 * It takes those that the daemon hands back to its successor. On failure, those from *started on
 * were not started. With -ETIME, as from link_call(), those before may not have been either.
 */
int batch_start(ws_client *client, struct order *orders, size_t count, bool waits_for_room,
                size_t *started, struct error *error);
