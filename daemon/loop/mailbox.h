/*
 * The mailbox lets other threads have a function called on the control thread. Items are delivered
 * in the order in which they were posted.
 */
#pragma once

#include "common/base/lock.h"
#include "daemon/loop/events.h"

struct mailbox_item {
    void (*deliver)(struct mailbox_item *item);
    struct mailbox_item *next;
};

struct mailbox {
    struct source source;
    pthread_mutex_t lock;
    struct mailbox_item *first, **end; /* The undelivered items. Under the lock. */
};

/* Sets up the mailbox and watches it in `events`. Call mailbox_deinit() even on failure. */
int mailbox_init(struct mailbox *mailbox, struct events *events, struct error *error);
void mailbox_deinit(struct mailbox *mailbox);

/* Queues an item, from any thread. The item may be delivered, and freed, before this returns. */
void mailbox_post(struct mailbox *mailbox, struct mailbox_item *item);
