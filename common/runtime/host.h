/*
 * What the runtime needs from the program that it runs in, which is its *host*. The runtime decides
 * how a job is split up and put together again. The host decides when the job may run, and who
 * pays.
 *
 * The daemon is one host (daemon/workers/pool_host.c). The library has one for borrowed seats
 * (libclient/borrow/borrowed_host.c), and one with no workers (libclient/local/serial_job.c). Each
 * call gets the job's `context`, or the calling thread's state.
 */
#pragma once

#include <ws/module.h>

#include "common/base/list.h"
#include "common/base/lock.h"
#include "common/base/ticker.h"
#include "common/sched/scheduler.h"

/* How a job ended. It borrows the message and the result. */
struct job_outcome {
    int status;
    const char *message; /* The cause, if the status is not 0. */
    ws_range result;
    uint64_t cpu_ns; /* The runtime leaves this for the host to fill in. */
    /* The address that a callback crashed on, if that could be a pointer of the client's; or 0. */
    uint64_t stray_address;
};

/* The state that the runtime and the host share for one worker. The host owns its memory. */
struct host_thread {
    pthread_mutex_t lock;
    struct list spawners; /* The worker's strands that may have follow-ups. Under the lock. */
    /* The runtime keeps this running while follow-ups are queued. See follow_ups_rescue(). */
    struct ticker *rescue_ticker;
    /*
     * The host sets this to get a call of `yield_in_callback` at the next fork or join. A hint, so
     * relaxed.
     */
    _Atomic bool is_yield_requested;
    /* Unless NULL, the runtime keeps the task of the thread's innermost strand here. */
    ws_task **current_task;
};

struct host {
    /* Returns the status with which the job must stop, or 0. It is asked before each callback. */
    int (*check_cancelled)(void *job);
    /* Undoes what a callback may have done to its thread, such as setting floating-point modes. */
    void (*reset_thread)(void *job);
    /* Reports the job's end. The runtime does not touch the job again. */
    void (*finish)(void *job, struct job_outcome *outcome);

    /* The runtime makes the other calls only on a worker, so a host without workers needs none. */

    /* Unless NULL, this replaces job_queue(), for a host that must know which jobs have tasks. */
    void (*queue)(void *job, struct task *task);

    /*
     * These two are for a host that limits a job's seats, and are otherwise NULL. The first is
     * asked before a worker begins a strand, and if it says no, the strand goes to the job's queue.
     * The second says whether a thief would get a yes, since otherwise no work is offered to
     * thieves.
     */
    bool (*try_to_enter)(void *job, struct worker *worker);
    bool (*has_room)(void *job);

    /* These two bracket all of a job's code on a worker. They nest, within one job. */
    struct host_thread *(*enter)(void *job, struct worker *worker, uint64_t now);
    void (*leave)(struct host_thread *thread);

    /*
     * Returns how long the thread has worked since the last reading, in which it ran that many
     * callbacks. The runtime adds such times up, and passes them to `charge` now and then.
     */
    uint64_t (*read_meter)(struct host_thread *thread, uint64_t callbacks, uint64_t now);
    void (*charge)(void *job, uint64_t ns);
    /* Reports a change in the number of queued follow-ups. A negative result fails the job. */
    int (*report_follow_ups)(void *job, int32_t change);

    /* Whether other jobs want every seat, in which case only long loops are split. */
    bool (*is_crowded)(void *job, uint64_t now);
    /*
     * Asks, between callbacks, whether the strand should go to the back of the job's queue. Until
     * its time slice is over, only more urgent work is a reason for that.
     */
    bool (*should_requeue)(struct host_thread *thread, bool is_slice_over, uint64_t now);
    /*
     * Answers is_yield_requested from inside a callback, where the strand cannot be queued. It may
     * sleep until the job's next turn. It does not return if the host has aborted the job.
     */
    void (*yield_in_callback)(struct host_thread *thread);
    /* Brackets a wait, during which another thread should have the seat. These calls nest. */
    void (*set_blocked)(struct host_thread *thread, bool is_blocked);
};
