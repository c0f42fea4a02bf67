/* Passes each request of wsd.proto to the code that answers it. */
#pragma once

#include "daemon/clients/client.h"

/* Answers one request. It is the `handle` of struct clients. */
void request_handle(struct client *client, const Wsd__Request *request, int *fd);
