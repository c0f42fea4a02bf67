/* Putting settings into force: at the start, and again while jobs run. */
#pragma once

#include "daemon/lifecycle/context.h"

/* Starts the pool, or fits it to commons->settings and to the machine as it now is. */
int reload_apply(struct daemon_context *daemon, struct error *error);

/* Reads the configuration first. If that fails, the old settings stay. It logs what came of it. */
int reload(struct daemon_context *daemon, struct error *error);

/* Follows a change of the cpuset or the quota. Cheap if there is none. */
void reload_if_outdated(struct daemon_context *daemon);
