/*
 * One strand of a job, on whichever thread runs it. It holds what lies behind its callbacks'
 * ws_task, and the time that they have used.
 *
 * A strand without a worker runs on a thread that the scheduler does not know. It has nobody to
 * share work with and no seat to give up, so it runs everything itself and never yields.
 */
#pragma once

#include "common/runtime/job.h"
#include "common/runtime/spawn_queue.h"

/* How long a strand runs before it lets waiting work go first. */
#define SLICE_NS MILLISECOND

/* The least work that is worth splitting off. */
#define SPLIT_NS (5 * MICROSECOND)

/* What a strand has done that its job has not been told of. */
struct usage {
    uint64_t ns;
    uint64_t done; /* Indices of a loop. */
};

/* A strand's follow-ups. follow_up.h says how they are shared. */
struct follow_ups {
    /* A spin lock for the next three fields. Only follow_ups_rescue() ever contends for it. */
    _Atomic bool is_locked;
    struct spawn_queue queue;
    uint32_t runs, seen_runs; /* How many have started by now, and by the last rescue. */

    /* The rest is for the strand's own thread. */
    bool is_listed; /* Whether `link` is in the thread's list of spawners. */
    struct list link;
    struct follow_up *spent;   /* The memory of one that has run, for reuse. */
    int32_t unreported;        /* How many more were spawned than run since the host last heard. */
    size_t older_than_offered; /* How many in the queue are older than those on the deque. */
};

struct strand {
    ws_task task; /* This comes first, for strand_of(). */
    /*
     * Every follow-up writes this. At the struct's end, it would share a cache line with the next
     * allocation, which another worker may be using.
     */
    struct follow_ups follow_ups;
    struct job *job;
    struct worker *worker;
    struct host_thread *thread; /* NULL without a worker. */
    ws_task *outer_task;        /* What *thread->current_task was before the strand entered. */
    struct usage usage;
    struct accumulator *accumulator;
    struct scratch_slot *slot;
    struct batch *batch; /* Set while an .each callback runs. */
    unsigned blocking;   /* How many blocking regions it is in. */
    /* Unless NULL, this gives away the work that the strand holds, when it is about to block. */
    void (*before_blocking)(struct strand *strand);
};

static inline struct strand *strand_of(const ws_task *task)
{
    return (struct strand *)(void *)task;
}

void strand_init(struct strand *strand, struct job *job);

/* Begins to run the strand on `worker`, which may be NULL. Returns the time. */
uint64_t strand_enter(struct strand *strand, struct worker *worker);

/* Stops running the strand, and gives the job its accumulator and its scratch slot. */
void strand_leave(struct strand *strand);

/* Ends a strand that has left, and that has no follow-ups. The job may be gone afterwards. */
void strand_end(struct strand *strand);

/*
 * Comes before a callback for the units [first, end). In a reduction, it finds them an accumulator.
 * Returns false if the job has failed for lack of one.
 */
bool strand_cover(struct strand *strand, uint64_t first, uint64_t end);

/* Follows every callback, with the value that it returned. */
static inline void strand_returned(struct strand *strand, int value)
{
    strand->job->host->reset_thread(strand->job->context);
    while (strand->blocking) /* The callback returned from inside a blocking region. */
        ws_blocking_end(&strand->task);
    if (value)
        job_fail_with_value(strand->job, value);
}

/* Adds to the strand's usage the callbacks that it has run, the last of which ended at `now`. */
void strand_meter(struct strand *strand, uint64_t callbacks, uint64_t now);

/* Tells the job of the usage, and clears it. The second waits until that is worth the writes. */
void usage_charge(struct usage *usage, struct job *job);
void usage_charge_if_due(struct usage *usage, struct job *job);

/* Tells the host how the strand's follow-ups have changed. A failure fails the job too. */
int strand_report_follow_ups(struct strand *strand);

/* Whether more urgent work cuts the strand's time slice short. */
static inline bool strand_is_preempted(const struct strand *strand, uint64_t now)
{
    return strand->thread && strand->job->host->should_requeue(strand->thread, false, now);
}

/* Asks the host, after a slice, whether to give way. If so, the strand has left its thread. */
bool strand_yield(struct strand *strand, uint64_t now);

/* Whether the host wants a running callback to call its `yield_in_callback`. */
static inline bool strand_is_asked_to_yield(const struct strand *strand)
{
    return strand->thread &&
           atomic_load_explicit(&strand->thread->is_yield_requested, memory_order_relaxed);
}

/* Does not return if the job has been aborted. Call it only where the thread holds no lock. */
static inline void strand_stop_if_aborted(const struct strand *strand)
{
    if (job_is_aborted(strand->job))
        strand->job->host->yield_in_callback(strand->thread);
}

/* Takes back the task that the strand's worker pushed last, if there is one. */
static inline struct task *strand_pop(const struct strand *strand)
{
    return strand->worker ? worker_pop(strand->worker) : NULL;
}
