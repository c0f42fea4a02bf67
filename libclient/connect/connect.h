/* Making a client from the environment. */
#pragma once

#include "libclient/handle/handle.h"

/* Does all of ws_connect() but reach the daemon. The client is like one whose daemon has gone. */
int client_new_detached(const char *socket_path, ws_client **out, struct error *error);
