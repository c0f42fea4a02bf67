/*
 * What one process of the daemon hands to the next when it re-executes itself. It lives in shared
 * memory all along, so even a process that is too damaged to do anything else hands it on. Both
 * processes are the same program, so they agree on the layout.
 */
#pragma once

#include "daemon/accounts/incidents.h"
#include "daemon/clients/rules.h"
#include "daemon/clients/totals.h"
#include "daemon/config/settings.h"

struct carryover {
    /* The file may have been edited since these were read, although nobody has asked for a reload.
     */
    struct settings settings;
    uint64_t first_start_ns; /* On the wall clock. */
    struct rules rules;
    struct totals totals;
    struct incidents incidents;
};
