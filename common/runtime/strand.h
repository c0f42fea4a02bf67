/* One strand of a job, on whichever worker runs it: its callbacks' frame, and its time. */
#pragma once

#include "common/runtime/frame.h"
#include "common/runtime/join_tree.h"

/* How long a strand runs before it lets waiting work go first. */
#define SLICE_NS MILLISECOND

/* The least work that is worth splitting off. */
#define SPLIT_NS (3 * MICROSECOND)

struct strand {
    struct frame frame; /* First, for strand_of(). */
    struct job *job;
    struct worker *worker;
    struct worker_state *state;
    struct join_ref join;
    struct usage usage;
    /* Unless NULL: offers thieves the work that it holds, since it is about to block. */
    void (*let_go)(struct strand *strand);
    unsigned blocking;      /* How many blocking regions it is in. */
    int32_t follow_ups;     /* Spawned less run, since it last told the quota. */
    size_t ahead_of_shared; /* Follow-ups in its lane that are older than those on offer. */
    uint32_t traits;        /* Its module's. */

    /* For the monitor, which takes the follow-ups of a strand that is stuck. See follow_up.h. */
    bool is_spawner;              /* It is in its post's list. Its own. */
    struct strand *outer_spawner; /* Under the post's lock. */
    _Atomic bool is_queue_locked; /* A lock on its lane and on these two: */
    uint32_t runs, seen_runs; /* How many follow-ups it has started, now and at the last round. */
};

static inline struct strand *strand_of(const ws_task *task)
{
    return (struct strand *)(void *)task;
}

void strand_init(struct strand *strand, struct job *job);

/* Until it gives way or ends. Returns the time. */
uint64_t strand_enter(struct strand *strand, struct worker *worker);

static inline void strand_queue(const struct strand *strand, struct task *task)
{
    pool_queue(strand->job->pool, strand->job->flow, task);
}

/* Follows every callback, with its value. */
void strand_returned(struct strand *strand, int value);

/* For the callbacks that it has run, the last of which ended at `now`. */
void strand_charge(struct strand *strand, uint64_t callbacks, uint64_t now);

/* Between chunks: whether work of a higher priority is due, which cuts the slice short. */
static inline bool strand_is_outranked(const struct strand *strand)
{
    struct worker_state *state = strand->state;
    struct flow *flow = strand->job->flow;
    return state->view && state->view->flows[0]->rank > flow->rank &&
           shares_is_outranked(&state->pool->shares, state->view, &state->cursor, flow,
                               flow->rank + 1);
}

/* Between callbacks, after a slice: whether to give way. If so, the strand has left its post. */
bool strand_must_give_way(struct strand *strand, uint64_t now);

/* Inside a callback: retires the thread, or waits for its turn, if the monitor has asked. */
void strand_answer_request(struct strand *strand);

static inline void strand_check_in(struct strand *strand)
{
    if (atomic_load_explicit(&strand->state->is_yield_requested, memory_order_relaxed))
        strand_answer_request(strand);
}

/* Its follow-ups, if it has any, go on in its place. The job may be gone afterwards. */
void strand_end(struct strand *strand);

/* The same for a stolen child, whose parent keeps the job. Returns the time still to be billed. */
uint64_t strand_end_child(struct strand *strand);
