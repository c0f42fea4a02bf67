/*
 * Decides how many seats the pool should have and on which CPUs, from the machine's topology, the
 * allowed CPUs and the settings.
 */
#pragma once

#include <hwloc.h>

#include "common/sched/scheduler.h"
#include "daemon/config/settings.h"

struct placement {
    uint32_t seat_count;
    /*
     * One for each seat. Lower seats are woken first, so every core gets a seat before any SMT
     * sibling does.
     */
    struct seat_place *places;
    char unpinned[128]; /* Why the seats are not pinned; or empty if they are pinned. */
};

/* Works out a placement. `quota` is in CPUs. Call placement_deinit() even on failure. */
int placement_make(struct placement *placement, hwloc_topology_t topology,
                   hwloc_const_cpuset_t allowed, uint32_t quota, const struct settings *settings,
                   struct error *error);
void placement_deinit(struct placement *placement);

/* Marks every seat as not pinned, and records the reason. */
void placement_unpin(struct placement *placement, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
