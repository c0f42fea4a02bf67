/*
 * Giving a client a session: at first, and whenever its daemon has gone away. That is the one way
 * to recover. Buffers, modules and results are made known to the new daemon as jobs need them.
 */
#pragma once

#include "libclient/handle/handle.h"

/* These take the set-up lock. The first tries once. */
int attach(ws_client *client, struct error *error);

/*
 * Waits until `lost`, which the caller holds, has ended; and then for a daemon, unless another
 * thread has found one. -ECONNRESET: none came in time. -ETIME: `limit_ns` came first.
 */
int reattach(ws_client *client, struct session *lost, uint64_t limit_ns, struct error *error);
