/*
 * A thread cannot sleep on many slots and the socket at once. So a job in a slot can be given a
 * *proxy*, an empty job that comes after it and whose end is reported over the socket. A proxy can
 * end a moment before its job's slot is marked done.
 */
#pragma once

#include "libclient/handle/future.h"

/*
 * Submits a proxy for each of the futures that is in a slot and has none. NULL entries are skipped.
 * If the daemon refuses the proxies, they never end. Needs the client's lock.
 */
int proxies_submit(struct connection *connection, ws_future *const *futures, size_t count,
                   struct error *error);
