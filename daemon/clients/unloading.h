/* Ending a departed client's modules. That runs their code and may block, so it is an errand. */
#pragma once

#include "daemon/clients/client.h"

/*
 * For a client that has modules, and whose callbacks have all ended. Once its modules have ended
 * too, this counts what they have left, and unmaps the client's buffers if that is still to do.
 */
void unloading_start(struct client *client);
