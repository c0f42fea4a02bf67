/*
 * The edges from jobs to the jobs that they come after. A job that waits has no thread and is in no
 * queue: the host queues it when its last predecessor ends. So no chain is followed by recursion.
 *
 * Nothing here locks. The host must hold one lock over all calls on jobs that are connected.
 */
#pragma once

#include "common/runtime/host.h"

/* A job as those that come after it see it. It must outlive them, so it is not part of the job. */
struct predecessor {
    bool has_ended;
    struct job_outcome outcome; /* Constant once it has ended. */
    struct list edges;          /* The edges that wait for it. */
};

/* What one job comes after. Zeroed, it is nothing. */
struct dependencies {
    struct edge {
        struct list link;
        struct predecessor *from;
        struct dependencies *to;
    } * edges;
    ws_range *inputs; /* Room for each predecessor's result, for ws_input(). */
    size_t count;
    size_t unmet; /* How many of the predecessors have yet to end. */
};

/* Makes room for `count` edges. Call dependencies_deinit() even if this fails with -ENOMEM. */
int dependencies_init(struct dependencies *after, size_t count);
void dependencies_deinit(struct dependencies *after);

void dependencies_add(struct dependencies *after, struct predecessor *predecessor);

/* Stops waiting for the predecessors that have not ended. It is for a job that is cancelled. */
void dependencies_stop_waiting(struct dependencies *after);

/* Records the outcome, and calls `on_ready` for each job that now waits for nothing. */
void predecessor_end(struct predecessor *predecessor, struct job_outcome outcome,
                     void (*on_ready)(struct dependencies *after));
