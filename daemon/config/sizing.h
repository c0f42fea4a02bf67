/* Keeping the pool to the size and the places that the machine and the settings call for. */
#pragma once

#include <sched.h>

#include "daemon/config/placement.h"
#include "daemon/workers/worker_state.h"

/* What the system lets the daemon use. */
struct cpu_limits {
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    uint64_t quota;
};

struct sizing {
    bool is_users; /* The daemon is on the user's socket, and gives way to the system's. */
    struct cpu_limits cpu_limits;
    struct placement placement; /* The one in force. */
};

/* Starts `pool`, or else resizes it under its jobs. Call pool_deinit() even on failure. */
int sizing_apply(struct sizing *sizing, struct workers *workers, const struct settings *settings,
                 struct error *error);

/* Whether the cpuset or the quota has changed since. Cheap. */
bool sizing_is_outdated(const struct sizing *sizing);
