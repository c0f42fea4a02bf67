/* How many seats the pool should have and where, given the machine and what may be used of it. */
#pragma once

#include <hwloc.h>

#include "common/sched/scheduler.h"
#include "daemon/config/settings.h"

struct placement {
    uint32_t seat_count;
    /* One for each seat. Lower seats are woken first, so every core comes before any sibling. */
    struct seat_place *places;
    char unpinned[128]; /* Why they are; or empty. */
};

/* `quota` is in CPUs. Call placement_deinit() even on failure. */
int placement_make(struct placement *placement, hwloc_topology_t topology,
                   hwloc_const_cpuset_t allowed, uint32_t quota, const struct settings *settings,
                   struct error *error);
void placement_deinit(struct placement *placement);

void placement_unpin(struct placement *placement, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
