/*
 * A work-stealing scheduler: a seat per CPU, each with a worker thread and a deque. It knows
 * nothing of what its tasks are, or where they come from. README.md argues that it loses no
 * wake-up.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SCHEDULER_MAX_SEATS 4096
#define SCHEDULER_MAX_BELLS 31
#define SCHEDULER_ANY_SEAT  UINT32_MAX

struct scheduler;
struct seat;

/* Embedded in whatever is to be run. The scheduler does not touch it after calling `run`. */
struct task {
    void (*run)(struct task *task, struct seat *seat);
    struct task *next; /* The inbound queue's. */
};

enum seat_state {
    SEAT_BUSY,
    SEAT_SEARCHING,
    SEAT_ASLEEP,
};

/* A futex in shared memory, whose wake ends a seat's sleep. */
struct bell {
    const _Atomic uint32_t *word;
    uint32_t value;
};

/* A source of work that workers poll. Each call is made by the worker of `seat`. */
struct outside {
    void *context;
    struct task *(*take)(void *context, uint32_t seat);
    /* Whether `take` may have something. Must read with sequential consistency. */
    bool (*has_work)(void *context, uint32_t seat);
    void (*announce)(void *context, uint32_t seat, enum seat_state state);
    /*
     * The seat is going to sleep, and should let go of what it holds. Returns how many `bells` it
     * has filled in, which may be unmapped at any time after.
     */
    uint32_t (*rest)(void *context, uint32_t seat, struct bell bells[static SCHEDULER_MAX_BELLS]);
};

struct seat_report {
    enum seat_state state;
    int cpu; /* -1: not pinned. */
    uint64_t steals;
    uint64_t sleeps;
};

/* Starts the workers, which inherit the signal mask and may call `outside` before this returns. */
int scheduler_new(uint32_t seat_count, uint32_t spin_ns, const struct outside *outside,
                  struct scheduler **out);

/* Runs what is left in the deques and the inbound queue, and ends the workers. Accepts NULL. */
void scheduler_free(struct scheduler *scheduler);

/* Pins seat i to cpus[i]; or fails, and leaves every seat free to run where the caller may. */
int scheduler_pin(struct scheduler *scheduler, const int *cpus);

void scheduler_report(const struct scheduler *scheduler, uint32_t seat, struct seat_report *out);

/* The rest of these may be called from any thread. */

/* Adds a task to the inbound queue. */
void scheduler_submit(struct scheduler *scheduler, struct task *task);

/* The outside has new work: sees to it that a worker will look. */
void scheduler_notify(struct scheduler *scheduler);
void scheduler_wake(struct scheduler *scheduler, uint32_t seat);

/* Another thread wants the CPU of `seat`: if that has no work, it should sleep and not spin. */
void scheduler_vacate(struct scheduler *scheduler, uint32_t seat);

/* How long a worker with nothing to do searches before it sleeps. */
void scheduler_set_spin(struct scheduler *scheduler, uint32_t spin_ns);

/* These are for a running task, with the seat that it was given. */

uint32_t seat_index(const struct seat *seat);

/* Whether a thief would find nothing here, which is the time to split off some work. */
bool seat_is_bare(const struct seat *seat);

/* Offers a task to thieves, without waking the seat `spared` for it. Fails only with -ENOMEM. */
int seat_push(struct seat *seat, struct task *task, uint32_t spared);

/* Takes back the task that was pushed last. NULL: thieves have them all. */
struct task *seat_pop(struct seat *seat);

/* Lets a thread that was just woken on this CPU run now, which spares the worker a sleep. */
void seat_yield_cpu(struct seat *seat);

/* Whether work is waiting in the inbound queue or outside. */
bool seat_has_waiters(struct seat *seat);

/* Sends `task` to the back of the inbound queue, and has the seat look outside first. */
void seat_give_way(struct seat *seat, struct task *task);
