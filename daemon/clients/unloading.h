/*
 * Unloads the modules of a client that has gone. Unloading runs the modules' code and may block, so
 * it is done in a background task.
 */
#pragma once

#include "daemon/loop/control_loop.h"
#include "daemon/modules/module_set.h"
#include "daemon/monitor/reclaim.h"

/* What all unloadings share. */
struct unloader {
    struct background_tasks *background;
    struct reclaim *reclaim;
    /* What all unloaded clients have left. Written by the control thread. */
    struct residue residue;
};

struct unloading {
    struct background_task task;
    struct unloader *unloader;
    struct account *account;
    struct module_set *modules;
    bool has_lost_a_thread;
    struct residue residue; /* Written by the background task. */
};

/*
 * Begins to unload the modules of a client whose callbacks have all ended. Afterwards it counts
 * what the modules have left, and unmaps the client's buffers if that is still to do.
 */
void unloading_start(struct unloading *unloading, struct unloader *unloader,
                     struct account *account, struct module_set *modules);
