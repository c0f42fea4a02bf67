/*
 * Counts of the things that an operator wants to hear of: faults, and limits that were hit. Any
 * thread may add to them. They order nothing, so they are relaxed.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "daemon/accounts/resource.h"

enum incident {
    INCIDENT_CRASH,        /* A callback crashed. */
    INCIDENT_EXIT,         /* A callback called exit(). */
    INCIDENT_FORCED_STOP,  /* A callback's thread was retired, since its job was aborted. */
    INCIDENT_THREAD_CRASH, /* A thread that a module or a library started has crashed. */
    INCIDENT_REEXEC,
    INCIDENT_MAPPINGS, /* A request was refused for the sake of vm.max_map_count. */
    /* Each of these two begins a run with one count for each resource. */
    INCIDENT_CLIENT_LIMIT,
    INCIDENT_USER_LIMIT = INCIDENT_CLIENT_LIMIT + RESOURCE_COUNT,
    INCIDENT_COUNT = INCIDENT_USER_LIMIT + RESOURCE_COUNT,
};

struct incidents {
    _Atomic uint64_t counts[INCIDENT_COUNT];
};

/* Has the counts kept in `place` from now on. Call it before any thread is started. */
void incidents_keep_in(struct incidents *place);

void incident_note(enum incident incident);
uint64_t incident_count(enum incident incident);
