/*
 * The daemon's life: it starts the pool, accepts clients, renews itself after a fault, and stops
 * when told to or left idle.
 */
#pragma once

#include "daemon/config/configuration.h"
#include "daemon/lifecycle/listener.h"

/*
 * Closes `listener` as it stops. If modules have left threads or code, it ends the process instead.
 */
int server_run(struct listener *listener, const struct configuration *configuration,
               const struct settings *settings, struct error *error);
