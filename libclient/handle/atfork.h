/*
 * What a child of fork() makes of its parent's clients. Each keeps its callbacks and its WS_INHERIT
 * buffers, and drops all else that it would share, so that to the child its daemon has gone away.
 */
#pragma once

#include "libclient/handle/handle.h"

void atfork_add_client(ws_client *client);
void atfork_remove_client(ws_client *client);

/* How many fork() calls lie behind this process. Asking for its id would be a system call. */
uint32_t atfork_generation(void);
