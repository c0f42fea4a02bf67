/*
 * A borrower runs one client's local jobs. It has a scheduler of its own, whose seats are awake
 * only while the daemon has lent them, and it is that scheduler's task source. setup.h starts and
 * stops it.
 */
#pragma once

#include <ws/client.h>

#include "common/base/fp_mode.h"
#include "common/runtime/start.h"
#include "libclient/borrow/loans.h"

#define SPIN_WITHOUT_DAEMON_NS (200 * MICROSECOND)

/* What the borrower keeps for each worker. Its fields are the worker's own unless they say so. */
struct borrower_thread {
    alignas(CACHE_LINE) struct host_thread shared;
    struct borrower *borrower;
    /* Set once, after the fields above. Other threads may use those once they have seen it. */
    _Atomic(struct worker *) worker;
    struct seat_map *map; /* A reference, for loans_map(). */
    struct borrowed_job *job;
    unsigned depth, wait_depth; /* How many strands, and how many waits, are on its stack. */
    uint64_t worked_ns;         /* How long it has worked since its caller cleared this. */
    uint64_t metered_ns;        /* The time up to which its work has been charged. */
    uint64_t fitted_ns;         /* When its loan last had the rank of its job. */
    struct task resume;         /* This stands for the thread while it is paused. */

    /* These are for an outside worker, which a thread of the program takes. See stand_in.h. */
    bool is_outside;
    bool is_counted; /* Whether it is one of the loans' callers. */
    uint32_t home;   /* The seat on its CPU, or NO_SEAT. */
    uint32_t next_victim;
    struct seat_map *counted_map; /* A reference to the map in whose channel its job is counted. */
    ws_task *outer;               /* The callback that it is in, if its job is started from one. */
    uint64_t alone_ns;            /* Unless 0, it borrows no seats until this time. */
    uint64_t give_way_ns;         /* It does not give way to a crowd before this time. */
    _Atomic bool is_taken; /* Setting it takes the other fields, and clearing hands them on. */

    /* The `tag` of the job that it is in, or was in last. Callers read it as they steal. */
    alignas(CACHE_LINE) _Atomic uint32_t tag;
};

/* A job whose callbacks run in this process. */
struct borrowed_job {
    struct job base;
    struct borrower *borrower; /* NULL if one thread is to run the whole job. */
    enum rank rank;
    /* Tells its tasks from those of other jobs, for the caller that waits for it; or is 0. */
    uint32_t tag;
    struct fp_mode fp_mode;                    /* The modes of the thread that submitted it. */
    uint64_t limit_ns;                         /* When it fails with -ETIME, or NO_DEADLINE. */
    _Atomic uint32_t caller_seat, waiter_seat; /* See struct job_caller. */
    /* Reports the job's end, on any thread. It may free the job. */
    void (*on_end)(struct borrowed_job *job, const struct job_outcome *outcome);

    struct task_queue queue;
    struct list link;        /* In the borrower's ready jobs, or nowhere. Under its lock. */
    _Atomic bool was_queued; /* Whether it has ever been in that list. */

    /* The job's end writes these two, so they lie apart from what every chunk reads. */
    _Atomic uint64_t cpu_ns; /* Any worker adds to it. The job's end orders it, so it is relaxed. */
    _Atomic uint32_t wait;   /* For a job whose caller waits for it. See run.c. */
};

struct borrower {
    /* These are constant, but for `is_forked`, which is set while the process has one thread. */
    struct scheduler *scheduler;
    struct borrower_thread *threads; /* By the workers' indices. */
    bool is_forked;
    _Atomic uint32_t thread_count; /* Those below this may be in use. A new worker raises it. */
    /* The rank of the job that was started last. It only steers requests, so it is relaxed. */
    _Atomic enum rank last_rank;
    struct ticker ticker; /* While this runs, the monitor's rounds follow each other closely. */

    /* A bit for each rank that has ready jobs. It changes under the lock, and setting it is P1. */
    alignas(CACHE_LINE) _Atomic uint32_t ready_ranks;
    struct task_queue paused; /* A task for each thread that waits to get a seat back. */
    /* How often a thread has kept its seat at a fork meanwhile. It only steers, so it is relaxed.
     */
    _Atomic uint32_t answers;
    alignas(CACHE_LINE) pthread_mutex_t lock; /* It is taken before a task queue's lock. */
    struct list ready[RANK_COUNT];            /* The jobs whose queues may have tasks. */
    uint32_t takes;

    struct loans loans;
};

/* What the scheduler calls. The context of both is the borrower. */
struct task_source borrower_task_source(struct borrower *borrower);
const struct loan_calls *borrower_loan_calls(void);

/* Returns the worker's state, which is set up the first time. */
struct borrower_thread *borrower_thread_of(struct borrower *borrower, struct worker *worker);

/* Puts a task at the back of its job's queue, and sees to it that a worker will look. */
void borrower_queue(struct borrowed_job *job, struct task *task);

/* Takes the first task of the job's queue. Given a `wanted` task, it takes only that. */
struct task *borrower_unqueue(struct borrowed_job *job, const struct task *wanted);

/* Takes a job that is ending out of the ready jobs. */
void borrower_forget(struct borrowed_job *job);

/* Whether the thread's seat has a loan that has not been recalled. */
static inline bool borrower_has_loan(struct borrower_thread *thread)
{
    struct loans *loans = &thread->borrower->loans;
    return loans_has(loans, loans_map(loans, &thread->map), thread->worker->seat);
}

/* Whether the daemon's pool is crowded for this client's jobs of that rank. */
static inline bool borrower_is_crowded(const struct borrower_thread *thread, enum rank rank,
                                       uint64_t now)
{
    const struct ring *ring = seat_map_ring(thread->map);
    return ring && ring_is_crowded(ring, rank, now);
}

/* Returns how long an idle thread should spin, and has the scheduler's workers do the same. */
uint64_t borrower_update_spin(struct borrower_thread *thread, uint64_t now);

/* Ends a child of fork() that has come back from the callback in which it was made. */
static inline void borrower_exit_if_forked(const struct borrower *borrower)
{
    if (borrower && borrower->is_forked)
        _exit(WS_FORKED_STATUS);
}
