/*
 * Shows that every open seat of a small host still works, by a task for each that needs the rest.
 */
#pragma once

#include "common/sched/internal.h"
#include "tests/interleavings/model/model.h"
#include "tests/support/small_host.h"

struct meeting {
    int size, begun, ended; /* The last two are tallies. */
    struct attendee {
        struct task task;
        struct meeting *meeting;
    } attendees[3];
};

static void attend(struct task *task, struct worker *worker)
{
    (void)worker;
    struct meeting *meeting = ((struct attendee *)task)->meeting;
    tally_add(&meeting->begun);
    tally_await(&meeting->begun, meeting->size);
    tally_add(&meeting->ended);
}

/* Deadlocks unless as many tasks as there are seats can run at once. It then stops the host. */
static inline void meet_and_stop(struct small_host *host)
{
    struct meeting *meeting = model_allocate(sizeof *meeting);
    meeting->size = (int)host->scheduler->seat_count;
    for (int i = 0; i < meeting->size; i++) {
        meeting->attendees[i] = (struct attendee){ .task.run = attend, .meeting = meeting };
        small_host_submit(host, &meeting->attendees[i].task);
    }
    tally_await(&meeting->ended, meeting->size);
    small_host_stop(host);
}

/* Lets the other threads run for a while, or not. */
static inline void dawdle(void)
{
    for (unsigned delay = model_choose(8); delay; delay--)
        sched_yield();
}
