/* What the daemon does for each request of wsd.proto. */
#pragma once

#include "daemon/clients/client.h"

/* Answers one request. It is the `handle` of struct clients. */
void request_handle(struct client *client, const Wsd__Request *request, int *fd);
