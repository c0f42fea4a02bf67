/*
 * Slow work that the control thread must not wait for. Each task gets a thread of its own, up to a
 * limit, beyond which tasks wait their turn. Everything but a task's `run` is on the control
 * thread.
 */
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
    /*
     * Called afterwards, on the control thread. `result` is 0, or -errno if no thread could be
     * started, in which case `run` was not called.
     */
    void (*finish)(struct background_task *task, int result);

    /* The remaining fields are private to background_task.c. */
    struct background_tasks *background;
    struct list link;
    struct mailbox_item item;
    pthread_t thread;
    int result;
};

void background_tasks_init(struct background_tasks *background, struct mailbox *mailbox);
void background_tasks_add(struct background_tasks *background, struct background_task *task);

/* Detaches the running tasks' threads, for a process that is about to exit and cannot wait. */
void background_tasks_abandon(struct background_tasks *background);

static inline bool background_tasks_are_done(const struct background_tasks *background)
{
    return background->running == 0;
}
