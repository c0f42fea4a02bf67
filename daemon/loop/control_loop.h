/* Everything that the control thread waits for: descriptors, timers and mailbox items. */
#pragma once

#include "common/base/timers.h"
#include "common/base/util.h"
#include "daemon/loop/background_task.h"

struct control_loop {
    struct events *events;
    struct mailbox mailbox;
    struct timers timers;
    struct background_tasks background;
};

/* Sets up a zeroed loop. Call control_loop_deinit() even on failure. */
static inline int control_loop_init(struct control_loop *loop, struct error *error)
{
    background_tasks_init(&loop->background, &loop->mailbox);
    const int r = events_new(&loop->events, error);
    return r < 0 ? r : mailbox_init(&loop->mailbox, loop->events, error);
}

static inline void control_loop_deinit(struct control_loop *loop)
{
    mailbox_deinit(&loop->mailbox);
    timers_deinit(&loop->timers);
    events_free(loop->events);
}

/* Waits until something is due or the deadline comes, and handles all that is due. */
static inline int control_loop_run_once(struct control_loop *loop, uint64_t deadline_ns)
{
    const int r = events_run_once(loop->events, MIN(timers_next(&loop->timers), deadline_ns));
    timers_run(&loop->timers, now_ns());
    return r;
}
