/* Slow work that the control thread must not wait for: a thread each, up to a limit. */
#pragma once

#include <stdbool.h>

#include "common/base/list.h"
#include "daemon/loop/mailbox.h"

struct errands {
    struct mailbox *mailbox;
    struct list waiting, under_way;
    unsigned running;
};

struct errand {
    void (*run)(struct errand *errand);
    /* Later, on the control thread. `result` is -errno if there was no thread to run it on. */
    void (*finish)(struct errand *errand, int result);

    /* The rest is errand.c's. */
    struct errands *errands;
    struct list link;
    struct letter letter;
    pthread_t thread;
    int result;
};

void errands_init(struct errands *errands, struct mailbox *mailbox);
void errands_add(struct errands *errands, struct errand *errand);

/* For a process that is about to exit, and cannot wait for them. */
void errands_abandon(struct errands *errands);

static inline bool errands_are_done(const struct errands *errands)
{
    return errands->running == 0;
}
