/* Starts jobs over the socket: those of a client without a ring, and those that got no slot. */
#pragma once

#include "libclient/handle/handle.h"

/*
 * How long to wait before trying a full queue again. Another process may make room in the queue,
 * and this one is not told.
 */
#define FULL_PAUSE_NS (2 * MILLISECOND)

/*
 * Sends jobs without waiting for the daemon to accept them. They must fit in one frame, and their
 * tickets must be registered. It sets *post to the number from connection_post().
 */
int socket_submit_post(struct connection *connection, const struct outgoing_job *outgoing,
                       size_t count, uint64_t *post, struct error *error);

/*
 * Starts the calls that have tickets, in as many frames as it takes. The calls must have been
 * prepared together. Those that a draining daemon refuses are sent to the next daemon.
 *
 * On failure, the calls from *started on were not started. With -ETIME from connection_call(), the
 * earlier ones may not have been started either.
 */
int socket_submit(ws_client *client, struct outgoing_job *outgoing, size_t count,
                  bool waits_for_room, size_t *started, struct error *error);
