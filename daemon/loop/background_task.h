/* Slow work that the control thread must not wait for: a thread each, up to a limit. */
#pragma once

#include <stdbool.h>

#include "common/base/list.h"
#include "daemon/loop/mailbox.h"

struct background_tasks {
    struct mailbox *mailbox;
    struct list waiting, under_way;
    unsigned running;
};

struct background_task {
    void (*run)(struct background_task *task);
    /* Later, on the control thread. `result` is -errno if there was no thread to run it on. */
    void (*finish)(struct background_task *task, int result);

    /* The rest is errand.c's. */
    struct background_tasks *background;
    struct list link;
    struct mailbox_item item;
    pthread_t thread;
    int result;
};

void background_tasks_init(struct background_tasks *background, struct mailbox *mailbox);
void background_tasks_add(struct background_tasks *background, struct background_task *task);

/* For a process that is about to exit, and cannot wait for them. */
void background_tasks_abandon(struct background_tasks *background);

static inline bool background_tasks_are_done(const struct background_tasks *background)
{
    return background->running == 0;
}
