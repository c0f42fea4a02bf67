/* Keeps the pool at the size, and on the CPUs, that the machine and the settings call for. */
#pragma once

#include <sched.h>

#include "daemon/config/placement.h"
#include "daemon/workers/worker_state.h"

/* The CPUs that the daemon may use, and its cgroup's quota, counted in CPUs. */
struct cpu_limits {
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    uint64_t quota;
};

struct sizing {
    /* Whether the daemon is on the user's socket. If so, it does not pin beside a system daemon. */
    bool is_users;
    struct cpu_limits cpu_limits;
    struct placement placement; /* The placement that is in force. */
};

/* Starts the pool, or resizes it while its jobs run. Call workers_stop() even on failure. */
int sizing_apply(struct sizing *sizing, struct workers *workers, const struct settings *settings,
                 struct error *error);

/* Whether the cpuset or the quota has changed since sizing_apply(). The check is cheap. */
bool sizing_is_outdated(const struct sizing *sizing);
