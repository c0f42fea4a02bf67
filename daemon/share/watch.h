/*
 * The watched flows, which workers look at for work: those that have jobs, or whose rings are in
 * use. A worker reads a *view*, which is a snapshot that never changes and keeps its accounts
 * alive. So a scan takes no lock and writes nothing, and idle clients cost nothing.
 */
#pragma once

#include "daemon/accounts/account.h"

struct watch_view {
    uint32_t references; /* Under the watch's lock. */
    uint32_t count;
    struct flow *flows[]; /* Those that are served at the highest rank come first. */
};

struct watch {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    /* Replaced under the lock. It is read without the lock only to compare it with a held view. */
    alignas(CACHE_LINE) _Atomic(struct watch_view *) current;
    _Atomic uint32_t count; /* How many flows the current view has. Written under the lock. */
};

void watch_deinit(struct watch *watch);

/*
 * Watches a flow, unless it is watched already. This counts as step P1 for whatever is in the
 * flow's ring. Fails only with -ENOMEM.
 */
int watch_add(struct watch *watch, struct flow *flow);

/* Puts the flows in order again. The control thread calls it after it has changed their ranks. */
int watch_sort(struct watch *watch);

/*
 * Stops watching the flows that have no jobs and that `is_dropped` picks. `is_dropped` is called
 * under the lock.
 */
int watch_prune(struct watch *watch, bool (*is_dropped)(struct flow *flow, void *context),
                void *context);

/* Replaces the view held in *view with the current one, which is NULL when nothing is watched. */
void watch_refresh(struct watch *watch, struct watch_view **view);
void watch_release(struct watch *watch, struct watch_view **view);
