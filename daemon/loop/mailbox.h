/* How other threads get the control thread to do something. Letters arrive in the order posted. */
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
    struct mailbox_item *first, **end;
};

/* Call mailbox_deinit() even on failure. */
int mailbox_init(struct mailbox *mailbox, struct events *events, struct error *error);
void mailbox_deinit(struct mailbox *mailbox);

/* From any thread. The letter may be delivered, and freed, before this returns. */
void mailbox_post(struct mailbox *mailbox, struct mailbox_item *item);
