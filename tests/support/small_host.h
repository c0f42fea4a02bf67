/*
 * A host for the scheduler and the runtime that has nothing of the daemon's: one queue of tasks,
 * and no clients, shares or signals. The suites and the model checks both use it.
 */
#pragma once

#include <semaphore.h>

#include "common/runtime/start.h"

#define SMALL_HOST_MAX_SEATS   8
#define SMALL_HOST_MAX_WORKERS 32

struct small_host {
    struct scheduler *scheduler;
    struct task_queue queue;
    struct ticker ticker;
    pthread_mutex_t graph_lock;
    /* Set it before any job starts. Then every strand goes back to the queue after each chunk. */
    bool always_yields;
    _Atomic uint64_t yields, blocks; /* How often a strand was told to yield, and has blocked. */
    /*
     * How often each seat has looked for a task. These are plain variables on purpose: if a seat
     * ever has two holders, that is a data race, which TSan and the model checks report.
     */
    uint64_t looks[SMALL_HOST_MAX_SEATS];
    struct small_thread {
        struct host_thread shared;
        struct small_host *host;
        struct worker *worker;
        unsigned blocked_depth;
    } threads[SMALL_HOST_MAX_WORKERS];
};

struct small_job {
    struct job base;
    struct small_host *host;
    struct predecessor end;
    struct error cause;
    _Atomic int cancel_with; /* Unless 0, the status with which the job is cancelled. */
    /* What the runtime has reported: callbacks that have run, and follow-ups that are queued. */
    _Atomic int64_t charged, follow_ups;
    sem_t ended;
};

/* Starts a zeroed host. It aborts if it cannot. */
void small_host_start(struct small_host *host, uint32_t seats, uint32_t spin_ns);
void small_host_stop(struct small_host *host);

void small_host_submit(struct small_host *host, struct task *task);

/* Looks once for follow-ups that are stuck behind a callback, and queues them. */
void small_host_rescue(struct small_host *host);

/* Sets up a zeroed job. Its ranges are base.view.ranges, for the caller to set. */
void small_job_init(struct small_job *job, struct small_host *host, const struct routine *routine,
                    const struct job_spec *spec, const void *args);

/* Starts the job once the `count` jobs in `after` have ended. */
void small_job_submit(struct small_job *job, struct small_job *const *after, size_t count);

/* Waits for the job, and returns its outcome. That lasts until job_deinit(). */
const struct job_outcome *small_job_wait(struct small_job *job);
