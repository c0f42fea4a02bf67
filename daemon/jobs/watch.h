/*
 * The accounts whose rings the workers poll. A worker reads a view: a snapshot that never changes
 * and keeps its accounts alive. So polling takes no lock and writes nothing.
 */
#pragma once

#include "daemon/jobs/account.h"

struct watch_view {
    uint32_t references; /* Under the watch's lock. */
    uint32_t count;
    struct account *accounts[];
};

struct watch {
    pthread_mutex_t lock;
    /* Replaced under the lock. Read without it only to compare with a view that is held. */
    _Atomic(struct watch_view *) current;
};

void watch_init(struct watch *watch);
void watch_deinit(struct watch *watch);

/* Adding twice is harmless. It counts as step P1 for whatever is in the account's ring. */
int watch_add(struct watch *watch, struct account *account);

/* Drops the accounts that `is_dropped` picks, which is called under the lock. */
int watch_prune(struct watch *watch, bool (*is_dropped)(struct account *account, void *context),
                void *context);

/* Makes *view the current one, which is NULL when nothing is watched. */
void watch_refresh(struct watch *watch, struct watch_view **view);
void watch_release(struct watch *watch, struct watch_view **view);
