/*
 * What lies behind ws_slot() and ws_scratch(). A strand takes a scratch slot when a callback first
 * asks, and gives it back when it stops running. So a job has no more slots than it has had running
 * callbacks at once.
 */
#pragma once

#include "common/base/lock.h"

struct scratch_slot {
    struct scratch_slot *next;
    uint32_t number;
    void *space; /* NULL until ws_scratch() asks for it. */
    size_t size;
    void (*destroy)(void *space);
};

/* One job's slots. Zeroed, it has none. */
struct scratch {
    pthread_mutex_t lock;
    struct scratch_slot *idle;
    uint32_t count; /* The number that the next new slot gets. */
};

/* Takes an idle slot, or else makes one if it `may_create`. Returns NULL if it has none to give. */
struct scratch_slot *scratch_take(struct scratch *scratch, bool may_create);
void scratch_give_back(struct scratch *scratch, struct scratch_slot *slot);

/* Frees the idle slots. It runs the module's destructors on their space. */
void scratch_destroy(struct scratch *scratch);
