/* A daemon inside the target, with real workers. The fuzzer's thread is its control thread. */
#pragma once

#include "daemon/clients/client.h"

#define HOST_SEATS 2

/* Starts the daemon the first time. Returns the client's end of a new connection to it. */
int host_connect(struct client **out);

/* One turn of the event loop. */
void host_turn(uint64_t deadline_ns);

/* How many clients it has not yet freed. */
size_t host_client_count(void);
