/*
 * A work-stealing scheduler: a seat per CPU, each held by a worker, which is a thread with a deque.
 * It knows nothing of what its tasks are, or where they come from. README.md argues that it loses
 * no wake-up.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCHEDULER_MAX_SEATS      4096
#define SCHEDULER_MAX_SPARES     4096
#define SCHEDULER_MAX_WORKERS    (SCHEDULER_MAX_SEATS + SCHEDULER_MAX_SPARES)
#define SCHEDULER_MAX_WAKE_WORDS 31
#define SCHEDULER_MAX_NEAR       12
#define SCHEDULER_ANY_SEAT       UINT32_MAX

#define MAX_CPUS 8192 /* The most that Linux can be built for. */

struct scheduler;

/* How much a worker's deque has for thieves. */
enum deque_fill {
    FILL_LOW,
    FILL_ENOUGH, /* A few tasks. */
    FILL_AMPLE,  /* And two for every seat. */
};

/* The part of a worker that its tasks may read. */
struct worker {
    uint32_t index; /* Below SCHEDULER_MAX_SEATS plus SCHEDULER_MAX_SPARES. */
    uint32_t seat;  /* The one that it holds or last held. */
    /* An enum deque_fill. A hint, by it and by them; relaxed. */
    _Atomic uint32_t fill;
    const _Atomic uint32_t *seat_count; /* How many of the scheduler's seats are open. */
    void *context; /* The task source may keep its own state for the worker here. */
};

/* Embedded in whatever is to be run. The scheduler does not touch it after calling `run`. */
struct task {
    void (*run)(struct task *task, struct worker *worker);
    struct task *next; /* For the outside to queue it by. */
};

enum seat_state {
    SEAT_BUSY,
    SEAT_SEARCHING,
    SEAT_ASLEEP,
};

/* A futex in shared memory, whose wake ends a seat's sleep. */
struct wake_word {
    const _Atomic uint32_t *word;
    uint32_t value;
};

/* Where all new work comes from. Each call is made by `worker`, or by the holder of `seat`. */
struct task_source {
    void *context;
    struct task *(*take)(void *context, struct worker *worker);
    /* Whether `take` may have something. Must read with sequential consistency. */
    bool (*has_work)(void *context, struct worker *worker);
    void (*announce)(void *context, uint32_t seat, enum seat_state state);
    /*
     * The worker is going to sleep, and should let go of what it holds. Returns how many `bells` it
     * has filled in, which may be unmapped at any time after.
     */
    uint32_t (*release)(void *context, struct worker *worker,
                        struct wake_word wake_words[static SCHEDULER_MAX_WAKE_WORDS]);
};

struct scheduler_options {
    uint32_t seat_count;
    uint32_t spin_ns;
    size_t stack_size;
};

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

/* Starts the workers, which inherit the signal mask and may call `outside` before this returns. */
int scheduler_new(const struct scheduler_options *options, const struct task_source *source,
                  struct scheduler **out);

/*
 * Runs what is left in the deques and outside, and ends the workers. No task may be away from its
 * seat, and no worker retired. Accepts NULL.
 */
void scheduler_free(struct scheduler *scheduler);

/*
 * Opens or closes seats, the highest first, and returns how many there are: fewer than asked, if
 * threads ran out. A closed seat's workers are surplus, and leave it after their tasks.
 */
uint32_t scheduler_resize(struct scheduler *scheduler, uint32_t seat_count);

/*
 * Gives each seat its place; or fails, and leaves every seat unpinned. Unpinned workers get the
 * caller's CPUs. It pins even those that should be in place, for the kernel may have moved them.
 */
int scheduler_place(struct scheduler *scheduler, const struct seat_place *places);

void scheduler_report(const struct scheduler *scheduler, uint32_t seat, struct seat_report *out);

/* The rest of these may be called from any thread. */

/* The outside has new work: sees to it that a worker will look. */
void scheduler_notify(struct scheduler *scheduler);
void scheduler_wake(struct scheduler *scheduler, uint32_t seat);

/* Another thread wants the CPU of `seat`: if that has no work, it should sleep and not spin. */
void scheduler_stop_spinning(struct scheduler *scheduler, uint32_t seat);

/* How long a worker with nothing to do searches before it sleeps. */
void scheduler_set_spin(struct scheduler *scheduler, uint32_t spin_ns);

/* Whether a worker should leave the seat, because the seat is closed or has a guest. */
bool scheduler_seat_has_surplus(const struct scheduler *scheduler, uint32_t seat);

/* Whether a worker could leave its seat without a new thread. A hint, which never blocks. */
bool scheduler_has_spare(struct scheduler *scheduler);

/* Takes and releases the scheduler's one lock, which shows that no stopped thread holds it. */
void scheduler_await_lock(struct scheduler *scheduler);

/* As a holder or a guest. */
bool worker_is_seated(const struct worker *worker);

/*
 * Gives the seat of a worker to another. The worker runs on, unpinned, until it has no tasks left.
 * The caller must see to it that it stays inside its task meanwhile. Returns whether it had a seat
 * and has lost it.
 */
bool scheduler_evict(struct worker *worker);

/* The same for one that has stopped inside a task, for good. False: its seat is left empty. */
bool scheduler_retire(struct worker *worker);

/* These are for a running task, with the worker that it was given. */

/* Whether a thief would find nothing here, which is the time to split off some work. */
bool worker_deque_is_empty(const struct worker *worker);

/* Offers a task to thieves, without waking the seat `skipped` for it. Fails only with -ENOMEM. */
int worker_push(struct worker *worker, struct task *task, uint32_t skipped);

/* Takes back the task that was pushed last. NULL: thieves have them all. */
struct task *worker_pop(struct worker *worker);

/* Takes back the task that was pushed first, as a thief would. */
struct task *worker_take_oldest(struct worker *worker);

/* Steals from `victim`, but only a task that it pushed while *word was still `value`. */
struct task *worker_steal_while(struct worker *worker, struct worker *victim,
                                const _Atomic uint32_t *word, uint32_t value);

/* Lets a thread that was just woken on this CPU run now, which spares the worker a sleep. */
void worker_yield_cpu(struct worker *worker);

/* Lets the worker use all of the pool's CPUs until its deque is next empty between tasks. */
void worker_unpin(struct worker *worker);

/* Whether it has been evicted, or its seat is closed or has a worker too many. */
bool worker_is_surplus(const struct worker *worker);

/*
 * Around a wait. Leaving hands the seat to another worker, or returns false if there is none to be
 * had. `on_leaving`, unless NULL, is called before that other is woken. Returning never waits: the
 * worker runs on beside the seat's holder, until either ends its task.
 */
bool worker_leave_seat(struct worker *worker, void (*on_leaving)(void *), void *context);
void worker_return_to_seat(struct worker *worker);

/*
 * In place of returning: sleeps until another worker has called the second for it, as the last that
 * its task does.
 */
void worker_await_seat(struct worker *worker);
void worker_hand_seat_to(struct worker *worker, struct worker *waiter);
