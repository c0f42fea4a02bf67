/*
 * The fork handlers. In a child of fork(), each client keeps its callbacks and its WS_INHERIT
 * buffers, and drops everything else that it would share with the parent. The client then behaves
 * as if its daemon had gone away.
 */
#pragma once

#include "libclient/handle/handle.h"

void atfork_add_client(ws_client *client);
void atfork_remove_client(ws_client *client);

/*
 * Returns a number that is one higher in a child of fork() than in its parent. Comparing it detects
 * a fork without the system call that getpid() would cost.
 */
uint32_t atfork_generation(void);
