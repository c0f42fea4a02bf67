/*
 * A job as the runtime sees it: what to run, its first failure, and how much of it is under way.
 * start.h sets one up. A host embeds it in a struct of its own.
 *
 * A job runs as *strands*, each of which one thread can run at a time: a piece of a loop, a stolen
 * fork, or a run of follow-ups. It begins with one strand, and ends with its last. Each strand
 * could have a thread, so max_workers is a limit on strands. A job without that limit does not
 * count every strand; see join_tree.h and fork.c.
 */
#pragma once

#include "common/base/sanitizer.h"
#include "common/runtime/batch.h"
#include "common/runtime/dependency.h"
#include "common/runtime/scratch.h"
#include "common/sched/task_queue.h"
#include "proto/shm/span.h"

/* A job's result; or, in a reduction, the result of the units [first, end). */
struct accumulator {
    uint64_t first, end;
    alignas(16) uint8_t bytes[];
};

/* The words that a job shares with the thread that submitted it. Each may be NULL. */
struct job_caller {
    /* What each side has taken of a loop that the caller helps with. See span_claim(). */
    _Atomic uint64_t *claims;
    /* Set by the side whose part of that loop fails. It carries no data, so it is relaxed. */
    _Atomic uint32_t *stop;
    /* The seats on whose CPUs the caller runs, and sleeps. They are hints, so they are relaxed. */
    const _Atomic uint32_t *seat, *waiter_seat;
    bool steals; /* Whether the caller is a worker, and so a thief like any other. */
};

struct job {
    struct task start; /* The host runs or queues this, once the job waits for nothing. */
    const struct routine *routine;
    const struct ws_runtime_ *calls; /* What ws_fork() and its like call. */
    ws_task view;                    /* What each callback's ws_task starts as. */
    struct span span;
    int64_t begin, end;
    uint64_t flags;
    /*
     * The job whose callback, status, result and scratch slots this one uses. A foreach is one job,
     * the *stream*, which owns these for all of its batches. Every other job is its own owner.
     */
    struct job *owner;

    /* The host sets these after job_init(). Only the first two are needed without workers. */
    const struct host *host;
    void *context;
    struct scheduler *scheduler;
    struct task_queue *queue; /* Where strands wait that are on no deque. */
    struct job_caller caller;
    struct pace expected; /* How fast the loop should run, or zeroed if that is unknown. */
    uint64_t max_strands; /* 0 allows any number. */
    bool saves_fp_mode;   /* Whether the callbacks may change the floating-point modes. */
    bool prefaults;       /* Whether the ranges' pages may be unmapped here. See prefault.h. */

    /* Set once, by the host. No more of the job's code may start, not even to finish a fork. */
    _Atomic bool is_aborted;
    /*
     * Set once. It carries no data, and the job's end is ordered after it, so it is read relaxed.
     */
    _Atomic int status;
    int negative_value; /* Written by the thread that set the status to -EREMOTEIO. */

    /* A loop's chunks do not need the fields from here on. See job_prefetch(). */
    const struct job_outcome *failed_input;
    char *message; /* From ws_fail(), or NULL. Written by the thread that set the status. */
    struct dependencies after;
    struct batch batch;

    /* Lowering this hands a strand's writes to the last strand, which ends the job. */
    _Atomic uint64_t strands;
    _Atomic uint64_t done; /* Indices, or a stream's items. Only for reports, so relaxed. */
    struct scratch scratch;
    struct accumulator *result; /* A task's from its start, and a reduction's at its end. */
    pthread_mutex_t partials_lock;
    void *partials; /* A reduction's accumulators, in a tsearch() tree by their units. */
};

/* Frees what the job holds, but for its scratch slots. It runs none of the module's code. */
void job_deinit(struct job *job);

/* Makes the job a batch of `stream`, which then cannot end before the batch has. */
void job_join_stream(struct job *job, struct job *stream);

/* Takes the results of the job's predecessors, which have all ended, or fails as the first did. */
void job_take_inputs(struct job *job);

/*
 * Fetches the fields that every chunk reads. Another core may have their cache lines, and reading
 * them as they are needed would wait for one after the other. A host keeps its own such fields
 * just after the job.
 */
static inline void job_prefetch(const struct job *job)
{
    for (size_t at = 0; at < offsetof(struct job, failed_input) + CACHE_LINE; at += CACHE_LINE)
        __builtin_prefetch((const char *)job + at);
    __builtin_prefetch((const char *)(job + 1));
}

static inline int job_status(const struct job *job)
{
    return atomic_load_explicit(&job->owner->status, memory_order_relaxed);
}

/* How many indices the job has. Any job but a loop counts as one. */
static inline uint64_t job_indices(const struct job *job)
{
    return job->routine->kind == KIND_LOOP ? job->span.length : 1;
}

static inline bool job_is_aborted(const struct job *job)
{
    return atomic_load(&job->owner->is_aborted);
}

/* Whether the job has failed, here or in the caller's part of it. */
static inline bool job_has_failed(const struct job *job)
{
    return job_status(job) ||
           (job->caller.stop && atomic_load_explicit(job->caller.stop, memory_order_relaxed));
}

static inline void job_set_bounds(struct job *job, const struct job_spec *spec, uint32_t workers)
{
    job->span = span_of(spec, workers);
    job->begin = spec->begin;
    job->end = spec->end;
}

/* Sets the job's status, and returns true, unless it has one already. */
bool job_fail(struct job *job, int status);

/* Fails the job with a value other than 0 that a callback returned. */
void job_fail_with_value(struct job *job, int value);

/* Does the same, and has job_describe() give a copy of `message` as the cause. */
void job_fail_with_message(struct job *job, int value, const char *message);

/* Whether to start another callback. It may fail the job, so ask only if there is one to start. */
static inline bool job_goes_on(struct job *job)
{
    const int status = job->host->check_cancelled(job->context);
    if (status)
        job_fail(job, status);
    return !job_has_failed(job);
}

/* Returns the job's status and, unless that is 0, puts it in words. */
int job_describe(const struct job *job, struct error *error);

/* Puts one of the job's tasks at the back of its queue, and sees to it that a worker will look. */
void job_queue(struct job *job, struct task *task);

/* Whether the worker may begin a strand of the job. After a yes, it must. */
static inline bool job_try_to_enter(struct job *job, struct worker *worker)
{
    return !worker || !job->host->try_to_enter || job->host->try_to_enter(job->context, worker);
}

/* Asks that for the strand that `task` stands for. After a no, the task is queued. */
static inline bool job_enter_or_queue(struct job *job, struct task *task, struct worker *worker)
{
    if (job_try_to_enter(job, worker))
        return true;
    job_queue(job, task);
    return false;
}

/* Whether the host would let one more worker into the job. */
static inline bool job_has_room(const struct job *job)
{
    return !job->host->has_room || job->host->has_room(job->context);
}

/* Counts one more strand, for a strand that is running. Returns false at the job's limit. */
bool job_add_strand(struct job *job);

/* Stops counting a strand that cannot be the last, because the caller has another. */
static inline void job_drop_strand(struct job *job)
{
    sanitizer_release(&job->strands);
    atomic_fetch_sub(&job->strands, 1);
}

/* Reads one of the seats in struct job_caller. */
static inline uint32_t caller_seat(const _Atomic uint32_t *seat)
{
    return seat ? atomic_load_explicit(seat, memory_order_relaxed) : SCHEDULER_ANY_SEAT;
}
