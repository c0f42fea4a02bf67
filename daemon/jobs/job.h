/*
 * What every kind of job has: its admission, which is the one validator behind the ring and the
 * socket; what it holds while it runs; and its end.
 *
 * A job runs as *strands*: pieces of a loop, stolen children, runs of follow-ups. It begins with
 * one, and ends with its last. Since each could have a thread, limiting them is what max_workers
 * does. Without a limit it need not count each one; see subtotal.h and fork.c.
 */
#pragma once

#include "daemon/pool/pool.h"
#include "proto/shm/span.h"

struct job_outcome {
    int status;
    uint64_t cpu_ns;
    const struct error *error; /* If the status is not 0. */
    ws_range result;
};

struct job_request {
    struct slot *slot;           /* If it came in one: it is small, and not charged to the quota. */
    const struct job_spec *spec; /* The daemon's own copy. */
    const void *args;
    const uint64_t *after; /* Names. */
    size_t after_count;
    void (*run)(struct task *task, struct worker *worker); /* For job.start. */
    /* Called once, on any thread. */
    void (*ended)(void *context, const struct job_outcome *outcome);
    void *context;
    uint32_t helping; /* As in the slot. */
};

/* That a job comes after another. */
struct edge {
    struct list link; /* In the promise's, until that is kept. */
    struct job *job;
    struct job_record *record;
};

struct job {
    struct task start;
    _Atomic uint32_t references; /* To the memory alone. */
    struct pool *pool;
    struct account *account;
    struct flow *flow;
    uint64_t number; /* Among its account's, for reports. */
    const struct routine *routine;
    void (*ended)(void *context, const struct job_outcome *outcome);
    void *context;
    struct work *work; /* Its own; or, in a batch, its stream's. */
    struct job *stream;
    int64_t begin, end;
    uint64_t flags;
    struct span span;
    uint64_t max_strands; /* 0: any number. */

    uint64_t charged_bytes; /* 0 if it is not charged to the quota at all. */

    /* Read these through job_owner(). Each is set once. */
    _Atomic bool is_cancelled; /* It was cancelled, so its callbacks have only the grace left. */
    _Atomic bool aborted;      /* No more of its module's code may be started. By the monitor. */

    /* The monitor's; see wrecks.h. */
    struct {
        bool is_listed;
        struct job *next;
        const struct error *cause;
        struct task clean_up;     /* It destroys the scratch space that no lost thread holds. */
        _Atomic bool is_in_queue; /* That task is. Its worker clears this once it is in the job. */
    } fault;

    /* For a job from the ring. */
    struct slot *slot;
    bool helped;
    struct pace expected;

    /* Under the account's lock. */
    struct list link; /* In the account's jobs. */
    struct job_record *record;
    struct list deferred; /* In the account's, while its start is held back. */
    struct edge *edges;
    size_t edge_count, edges_open;
    const struct job_record *failed_input;

    /* A batch's, by its callback's thread. */
    size_t output_size;
    struct records spill;
    uint64_t items_left; /* If it ended early. */

    /* A stream's. See graph_end_quiet_streams(). */
    struct {
        _Atomic uint64_t covered; /* Indices that batches have dealt with, or that precede them. */
        uint64_t end;             /* The highest end of a batch. Under the account's lock. */
        /* These are the control thread's. */
        uint64_t seen_covered, quiet_since_ns;
        bool is_late; /* It was admitted while the daemon was leaving. */
    } batches;

    /* Each strand's end hands its writes to the last, which ends the job. */
    _Atomic uint64_t strands;
    /* By any worker; relaxed. */
    _Atomic uint64_t cpu_ns;
    _Atomic uint64_t done;      /* Indices; or a stream's items. */
    _Atomic int64_t follow_ups; /* As charged to the quota. */

    struct work own_work;
    void *args;
    ws_range *inputs;
    size_t range_count;
    ws_range ranges[WS_MAX_RANGES];
    struct buffer *buffers[WS_MAX_RANGES];
};

/* Checks a request, and holds what it names. Follow with graph_launch() or job_discard(). */
int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct job **out, struct error *error);

/* Undoes job_admit(), in the reverse order if there were several. Nobody is told. */
void job_discard(struct job *job);

/* Keep a job's memory past its end, when it is good only for graph_cancel(). */
struct job *job_ref(struct job *job);
void job_unref(struct job *job);

/* For a strand that is running. Fails at the job's limit. */
bool job_add_strand(struct job *job);

/* Ends a strand that is not the last, since the caller has another. */
void job_drop_strand(struct job *job);

/* The last one ends the job, which is then gone. Returns whether this was the last. `worker` may be
 * NULL for a job that has failed and never ran. */
bool job_end_strand(struct job *job, struct worker *worker);

/*
 * Reports the end of a failed job whose strands will never all end, since one is on a retired
 * thread. None of its callbacks may be running. The job and its account are never freed.
 */
void job_abandon(struct job *job, const struct error *cause);

/* The job whose work this one shares. */
static inline struct job *job_owner(struct job *job)
{
    return job->stream ? job->stream : job;
}

/* Whether operators see it. Batches, and jobs that only wait, are the library's own means. */
static inline bool job_has_callback(const struct job *job)
{
    return job->routine->kind != KIND_BATCH && job->routine->kind != KIND_JOIN;
}

static inline bool job_is_aborted(struct job *job)
{
    return atomic_load(&job_owner(job)->aborted);
}

/* For time on a seat: tells the job, its client, and the shares. */
void job_charge(struct job *job, uint64_t ns);

/* Notes what a callback returned, which is not 0. */
void job_fail(struct job *job, int value);

/* Whether to start another callback. Ask only if there is one to start. */
static inline bool job_goes_on(struct job *job)
{
    if (atomic_load(&job->account->closed))
        work_fail(job->work, -ECONNRESET);
    return !work_status(job->work) &&
           !(job->helped && atomic_load_explicit(&job->slot->stop, memory_order_relaxed));
}
