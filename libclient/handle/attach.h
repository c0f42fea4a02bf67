/*
 * Gives a client a session: when it connects, and whenever its daemon has gone away. A new session
 * is the library's only way to recover. Buffers, modules and results are registered with the new
 * daemon later, as jobs need them.
 */
#pragma once

#include "libclient/handle/handle.h"

/* Gives the client its first session, and does not retry. Takes the set-up lock. */
int attach(ws_client *client, struct error *error);

/*
 * Replaces the session `lost`, to which the caller holds a reference. It waits for that session to
 * end, and then for a new daemon, unless another thread has found one. Takes the set-up lock.
 * -ECONNRESET: no daemon came in time. -ETIME: `limit_ns` came first.
 */
int reattach(ws_client *client, struct session *lost, uint64_t limit_ns, struct error *error);

/* Tries once to replace the session `lost`, which has ended, unless the set-up lock is taken. */
void reattach_once(ws_client *client, const struct session *lost, bool may_start_daemon);
