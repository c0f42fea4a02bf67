/*
 * A work-stealing scheduler. It has one seat for each CPU. Each seat is held by a worker, which is
 * a thread with a deque. The scheduler knows nothing of what its tasks are, and gets new ones from
 * a task source. README.md shows that it loses no wake-up, and numbers the steps that comments
 * cite.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/futex.h"

#define SCHEDULER_MAX_SEATS   4096
#define SCHEDULER_MAX_SPARES  4096
#define SCHEDULER_MAX_WORKERS (SCHEDULER_MAX_SEATS + SCHEDULER_MAX_SPARES)
#define SCHEDULER_MAX_NEAR    12
#define SCHEDULER_ANY_SEAT    UINT32_MAX

#define MAX_CPUS 8192 /* The most CPUs that Linux can be built for. */

struct scheduler;

/* How much a worker's deque has for thieves. */
enum deque_fill {
    FILL_LOW,
    FILL_ENOUGH, /* At least a few tasks. */
    FILL_AMPLE,  /* At least a few tasks, and at least two for every seat. */
};

/* The part of a worker that its tasks may read. */
struct worker {
    uint32_t index; /* Constant, and below SCHEDULER_MAX_WORKERS. */
    /* The seat that the worker has or last had. It changes under the seating lock. */
    uint32_t seat;
    /*
     * How much the deque has for thieves (enum deque_fill). The worker and its thieves update it,
     * and any thread may lower it. It is only a hint, so it is relaxed.
     */
    _Atomic uint32_t fill;
    const _Atomic uint32_t *seat_count; /* How many of the scheduler's seats are open. */
    void *context; /* The task source may keep its own state for the worker here. */
};

/* Embedded in whatever is to be run. The scheduler does not touch it after calling `run`. */
struct task {
    void (*run)(struct task *task, struct worker *worker);
    struct task *next; /* The task source may link the task into a queue with this. */
};

enum seat_state {
    SEAT_BUSY,
    SEAT_SEARCHING,
    SEAT_ASLEEP,
};

/*
 * Where all new work comes from. Each call is made on the thread of `worker`, or of the holder of
 * `seat`.
 */
struct task_source {
    void *context;
    /* Returns the next task for the worker to run, or NULL. */
    struct task *(*take)(void *context, struct worker *worker);
    /* Whether `take` may have a task. Its loads must be sequentially consistent, for S2 and H2. */
    bool (*has_work)(void *context, struct worker *worker);
    /* Reports the seat's new state, in steps S1, S4 and H1 and when a search begins. */
    void (*announce)(void *context, uint32_t seat, enum seat_state state);
    /*
     * Releases what the source holds for a worker that will not look for work for a while. It may
     * fill in wake words for the worker to sleep on, and returns how many. Their memory may be
     * unmapped at any time afterwards.
     */
    uint32_t (*release)(void *context, struct worker *worker,
                        struct wake_word wake_words[static MAX_WAKE_WORDS]);
};

/*
 * The calls of a scheduler whose seats are borrowed, so that any number of them may be awake, or
 * none. docs/loans.md numbers the steps. Each call gets the task source's context.
 */
struct loan_calls {
    /* Whether the worker's seat has a loan. Without one, its holder takes no task. */
    bool (*has_loan)(void *context, struct worker *worker);
    /* Asks for one more seat, in place of P4. `worker` is NULL unless a worker is asking. */
    void (*ask)(void *context, struct worker *worker, uint32_t skipped);
    /* The seat's holder calls these two in turn, in place of S3. They are R1 and R3. */
    void (*give_back)(void *context, struct worker *worker);
    void (*await)(void *context, struct worker *worker);
    /* Makes the seat's present or next `await` return, with or without a loan. */
    void (*interrupt)(void *context, uint32_t seat);
};

struct scheduler_options {
    uint32_t seat_count;
    uint32_t spin_ns; /* How long an idle worker searches before it sleeps. */
    size_t stack_size;
    const struct loan_calls *loans; /* NULL if the seats are the scheduler's own. */
    const sigset_t *signal_mask; /* For the workers. NULL: that of the thread that starts each. */
};

/* Where a seat runs, and which other seats are close to it. */
struct seat_place {
    int cpu; /* -1: not pinned. */
    /* The seats to steal from before any other, nearest first. */
    uint32_t near_count;
    uint32_t near[SCHEDULER_MAX_NEAR];
};

struct seat_report {
    enum seat_state state;
    int cpu; /* -1: not pinned. */
    uint64_t steals;
    uint64_t sleeps;
};

/* Starts the workers, which may call `source` before this returns. */
int scheduler_new(const struct scheduler_options *options, const struct task_source *source,
                  struct scheduler **out);

/*
 * Runs the tasks that are left in the deques and the task source, and then ends the workers. No
 * worker may be waiting away from its seat, or have been retired. Accepts NULL.
 */
void scheduler_free(struct scheduler *scheduler);

/*
 * Opens or closes seats at the high end, and returns how many are open. That is fewer than asked if
 * threads ran out. A closed seat's workers are surplus, and leave it after their tasks.
 */
uint32_t scheduler_resize(struct scheduler *scheduler, uint32_t seat_count);

/*
 * Pins each seat as `places` says, or fails and leaves every seat unpinned. Unpinned workers get
 * the calling thread's CPUs. Even a worker whose CPU has not changed is pinned again, since the
 * kernel may have moved it.
 */
int scheduler_place(struct scheduler *scheduler, const struct seat_place *places);

void scheduler_report(const struct scheduler *scheduler, uint32_t seat, struct seat_report *out);

/* The functions in this group may be called from any thread. */

/*
 * Makes an *outside* worker, which has a deque but no thread, and lasts as long as the scheduler.
 * Any one thread at a time may run tasks as that worker. It needs no seat, and is never pinned.
 */
int scheduler_add_outside_worker(struct scheduler *scheduler, struct worker **out);

/* Sees to it that a worker will look at the task source, which has new work (steps P2 to P4). */
void scheduler_notify(struct scheduler *scheduler);
/* Wakes the seat if it is asleep (step P4). A number that is out of range is ignored. */
void scheduler_wake(struct scheduler *scheduler, uint32_t seat);

/* Asks an idle seat to sleep instead of spinning, because another thread wants its CPU. */
void scheduler_stop_spinning(struct scheduler *scheduler, uint32_t seat);

/* Sets how long a worker with nothing to do searches before it sleeps. */
void scheduler_set_spin(struct scheduler *scheduler, uint32_t spin_ns);

/* Whether a worker should leave the seat, because the seat is closed or has a guest. */
bool scheduler_seat_has_surplus(const struct scheduler *scheduler, uint32_t seat);

/* Whether a worker could leave its seat without a new thread. A hint, which never blocks. */
bool scheduler_has_spare(struct scheduler *scheduler);

/* Takes and releases the scheduler's one lock, which shows that no stopped thread holds it. */
void scheduler_await_lock(struct scheduler *scheduler);

/* Whether the worker has a seat, as its holder or as a guest. */
bool worker_is_seated(const struct worker *worker);

/*
 * Gives a worker's seat to another worker. The evicted one runs on, unpinned, until it has no tasks
 * left. The caller must keep it inside its task during this call. Returns false if it had no seat,
 * or if there is no thread to take the seat.
 */
bool scheduler_evict(struct worker *worker);

/*
 * Gives away the seat of a worker that has stopped for good inside a task. Returns false if the
 * seat may be left without a running thread.
 */
bool scheduler_retire(struct worker *worker);

/* The functions below are for a running task to call, with the worker that it was given. */

/*
 * These two bracket a thread's work as an outside worker. `home` is the seat on whose CPU the
 * thread runs, which its pushes will not wake; or SCHEDULER_ANY_SEAT. Leaving gives up any seat
 * that the worker was handed, and wakes a seat for any work that may have counted on the worker.
 */
void worker_arrive(struct worker *worker, uint32_t home);
void worker_depart(struct worker *worker);

/* Whether a thief would find nothing here, which is the time to split off some work. */
bool worker_deque_is_empty(const struct worker *worker);

/* Offers a task to thieves, without waking the seat `skipped` for it. Fails only with -ENOMEM. */
int worker_push(struct worker *worker, struct task *task, uint32_t skipped);

/* Takes back the task that was pushed last. Returns NULL if the deque is empty. */
struct task *worker_pop(struct worker *worker);

/* Takes back the task that was pushed first, as a thief would. */
struct task *worker_take_oldest(struct worker *worker);

/* Steals from `victim`, but only a task that was pushed while *word was still `value`. */
struct task *worker_steal_while(struct worker *worker, struct worker *victim,
                                const _Atomic uint32_t *word, uint32_t value);

/* Yields the CPU to a thread that may have been woken on it, unless a recent yield was long. */
void worker_yield_cpu(struct worker *worker);

/* Lets the worker use all of the pool's CPUs until its deque is next empty between tasks. */
void worker_unpin(struct worker *worker);

/* Whether the worker has no seat, or its seat is closed or has a guest. */
bool worker_is_surplus(const struct worker *worker);

/*
 * These two bracket a wait. Leaving hands the seat to another worker, or returns false if there is
 * none to be had. In that case a thread that becomes spare later may still take the seat, so the
 * worker must return either way. If the seat is handed over, `on_leaving` is called, unless it is
 * NULL, before the other worker is woken.
 *
 * Returning never waits. The worker runs on as a guest beside the seat's holder, until one of the
 * two ends its task.
 */
bool worker_leave_seat(struct worker *worker, void (*on_leaving)(void *), void *context);
void worker_return_to_seat(struct worker *worker);

/*
 * Sleeps until another worker calls worker_hand_seat_to() for this one. A worker that has left its
 * seat may call this in place of worker_return_to_seat(). Returns false if the deadline came first.
 */
bool worker_await_seat(struct worker *worker, uint64_t deadline_ns);
/*
 * Gives the worker's seat to `waiter`, and wakes it; or does nothing if `waiter` has been retired.
 * This must be the last thing that the worker's task does.
 */
void worker_hand_seat_to(struct worker *worker, struct worker *waiter);
