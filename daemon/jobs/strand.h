/* One strand of a job, on whichever worker runs it: its callbacks' frame, and its time. */
#pragma once

#include "daemon/jobs/job.h"
#include "proto/frame.h"

/* How long a strand runs before it lets waiting work go first. */
#define SLICE_NS MILLISECOND

/* The least work that is worth splitting off. */
#define SPLIT_NS (3 * MICROSECOND)

struct strand {
    struct frame frame; /* First, for strand_of(). */
    struct job *job;
    struct worker *worker;
    /* Unless NULL: offers thieves the work that it holds, since it is about to block. */
    void (*let_go)(struct strand *strand);
    struct child *unoffered; /* Its newest fork, if that is not on the deque yet. */
    unsigned blocking;       /* How many blocking regions it is in, */
    uint64_t blocked_ns;     /* and since when. */
    uint64_t excused_ns;     /* Time not to charge it for: it was blocked, or waiting in a join. */
};

static inline struct strand *strand_of(const ws_task *task)
{
    return (struct strand *)(void *)task;
}

/* For a strand that the job has counted already. */
void strand_init(struct strand *strand, struct job *job);

static inline void strand_enter(struct strand *strand, struct worker *worker)
{
    strand->worker = worker;
    strand->frame.task.stocked = (const uint32_t *)&worker->stocked;
}

/* Follows every callback, with its value. */
void strand_returned(struct strand *strand, int value);

void strand_charge(struct strand *strand, uint64_t callbacks, uint64_t ns);

/* Between callbacks, after a slice: whether to give way. If so, the strand has left its worker. */
bool strand_must_give_way(struct strand *strand, uint64_t now);

/* Its follow-ups, if it has any, go on in its place. The job may be gone afterwards. */
void strand_end(struct strand *strand);
