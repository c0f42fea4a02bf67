/* Puts the settings into force, at the start and again while jobs run. */
#pragma once

#include "daemon/lifecycle/context.h"

/*
 * Puts daemon->settings into force. It starts the pool, or resizes it for the settings and for the
 * machine as it now is.
 */
int reload_apply(struct daemon_context *daemon, struct error *error);

/*
 * Reads the configuration again, applies it, and logs the result. If the configuration cannot be
 * read, the old settings stay.
 */
int reload(struct daemon_context *daemon, struct error *error);

/* Resizes the pool if the cpuset or the quota has changed. It is cheap if neither has. */
void reload_if_outdated(struct daemon_context *daemon);
