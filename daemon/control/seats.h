/* Keeping the pool to the size and the places that the machine and the settings call for. */
#pragma once

#include <sched.h>

#include "daemon/control/plan.h"
#include "daemon/jobs/pool.h"

#define SEATS_MAX_CPUS 8192

/* What the system lets the daemon use. */
struct allowance {
    cpu_set_t cpus[SEATS_MAX_CPUS / CPU_SETSIZE];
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

/* Lets this thread run on every CPU of its cpuset, whatever it inherited. */
void seats_allow_all_cpus(void);
