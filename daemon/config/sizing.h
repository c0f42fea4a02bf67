/* Keeping the pool to the size and the places that the machine and the settings call for. */
#pragma once

#include <sched.h>

#include "daemon/config/placement.h"
#include "daemon/pool/pool.h"

/* What the system lets the daemon use. */
struct allowance {
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    uint64_t quota;
};

struct seats {
    bool is_users; /* The daemon is on the user's socket, and gives way to the system's. */
    struct allowance allowance;
    struct plan plan; /* The one in force. */
};

/* Starts `pool`, or else resizes it under its jobs. Call pool_deinit() even on failure. */
int seats_arrange(struct seats *seats, struct pool *pool, const struct settings *settings,
                  struct error *error);

/* Whether the cpuset or the quota has changed since. Cheap. */
bool seats_are_outdated(const struct seats *seats);
