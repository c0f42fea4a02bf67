/*
 * The daemon's main loop. It starts the pool, accepts clients, re-executes the daemon when that is
 * due, and stops when it is told to or is left idle.
 */
#pragma once

#include "daemon/config/configuration.h"
#include "daemon/lifecycle/carryover.h"
#include "daemon/lifecycle/listener.h"

/*
 * Runs the daemon until it stops, and closes `listener`. If modules have left threads or code
 * behind, it ends the process instead of returning.
 */
int server_run(struct listener *listener, const struct configuration *configuration,
               struct carryover *carryover, struct error *error);
