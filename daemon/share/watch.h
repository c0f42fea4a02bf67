/*
 * The flows that workers look at: those with jobs, or whose rings are in use. A worker reads a
 * view: a snapshot that never changes and keeps its accounts alive. So looking takes no lock and
 * writes nothing, and idle clients cost nothing.
 */
#pragma once

#include "daemon/accounts/account.h"

struct watch_view {
    uint32_t references; /* Under the watch's lock. */
    uint32_t count;
    struct flow *flows[]; /* The highest rank first. */
};

struct watch {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    /* Replaced under the lock. Read without it only to compare with a view that is held. */
    alignas(CACHE_LINE) _Atomic(struct watch_view *) current;
    _Atomic uint32_t count; /* The current view's. */
};

void watch_deinit(struct watch *watch);

/* Adding twice is harmless. It counts as step P1 for whatever is in the flow's ring. */
int watch_add(struct watch *watch, struct flow *flow);

/* Drops the flows that have no jobs and that `is_dropped` picks, which is called under the lock. */
int watch_prune(struct watch *watch, bool (*is_dropped)(struct flow *flow, void *context),
                void *context);

/* Makes *view the current one, which is NULL when nothing is watched. */
void watch_refresh(struct watch *watch, struct watch_view **view);
void watch_release(struct watch *watch, struct watch_view **view);
