/* Starting jobs over the socket: those of a client without a ring, and those that got no slot. */
#pragma once

#include "libclient/handle/handle.h"

/*
 * Sends orders that fit in one frame, whose tickets are registered. *post is as from
 * connection_post().
 */
int socket_submit_post(struct connection *connection, const struct outgoing_job *outgoing,
                       size_t count, uint64_t *post, struct error *error);

/*
 * Starts the calls that have tickets, which were prepared together, in as many frames as it takes.
 * It takes those that the daemon hands back to its successor. On failure, those from *started on
 * were not started. With -ETIME, as from connection_call(), those before may not have been either.
 */
int socket_submit(ws_client *client, struct outgoing_job *outgoing, size_t count,
                  bool waits_for_room, size_t *started, struct error *error);
