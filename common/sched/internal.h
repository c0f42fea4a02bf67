/* What the scheduler's own files share. Step numbers refer to README.md. */
#pragma once

#include <semaphore.h>

#include "common/base/lock.h"
#include "common/sched/deque.h"
#include "common/sched/scheduler.h"

/* A thread's `cpu` when its affinity is not known, so that the next seating_pin() sets it. */
#define CPU_UNKNOWN MAX_CPUS

/* The range of thread.enough_depth. */
#define LEAST_ENOUGH_DEPTH 2
#define MOST_ENOUGH_DEPTH  16

/* A worker, with the parts that only the scheduler sees. */
struct thread {
    struct worker worker; /* First, for thread_of(). */
    /*
     * How many tasks the deque needs for FILL_ENOUGH. The thread writes it, and thieves read it. It
     * is only a hint, so it is relaxed.
     */
    _Atomic uint32_t enough_depth;
    /* Thieves keep reading the worker, so what changes more often is kept off its cache line. */
    alignas(CACHE_LINE) struct scheduler *scheduler;
    /*
     * The seat not to wake for the tasks in the deque. The thread writes it, and others read it in
     * step H2. Setting it is only a hint, so that is relaxed. Clearing it for tasks that the thread
     * leaves behind is step P1.
     */
    _Atomic uint32_t skipped;

    /* These belong to the thread itself. While it is a spare, they are under the seating lock. */
    uint32_t random;       /* The state of the generator that picks victims. */
    uint32_t pushes;       /* Wraps around. */
    int64_t taken_before;  /* deque_count_taken(), when `enough_depth` was last reviewed. */
    uint32_t woken;        /* The seat that it woke last. */
    uint64_t may_yield_ns; /* Until this time, worker_yield_cpu() does nothing. */
    bool lacks_waitv;      /* Whether futex_waitv() has been refused. */
    bool is_victim;        /* Whether its bit in `victims` is set. */
    bool is_outside;       /* Constant. See scheduler_add_outside_worker(). */
    uint32_t home;         /* The seat that an outside worker stands in for, if any. */
    bool must_exit;        /* Set for a spare when the scheduler stops. */
    /*
     * Set by the thread while it has given up its seat and has yet to wake the new holder.
     * scheduler_retire() reads it, since a thread that stops there leaves the seat idle.
     */
    _Atomic bool owes_wake_up;

    /* These change under the seating lock. The atomics are also read without it. */
    _Atomic bool is_seated; /* Whether it has a seat, as the holder or as a guest. */
    _Atomic int cpu;        /* The CPU that it is pinned to, -1 if none, or CPU_UNKNOWN. */
    bool retired;

    /* The next in its seat's `guests`, in `spares` or in `to_wake`. Under the seating lock. */
    struct thread *next;
    sem_t wake_up; /* The thread waits here until it is given a seat, or has to exit. */
    pthread_t id;

    struct deque deque;
};

/* Two more ways of searching, which README.md defines. The task source is not told of them. */
enum {
    SEAT_WAKING = SEAT_ASLEEP + 1,
    SEAT_COUNTED_ON,
};

struct seat {
    /*
     * An enum seat_state, SEAT_WAKING or SEAT_COUNTED_ON. It is also the futex that the holder
     * sleeps on. The holder writes it, and so does a producer in steps P3 and P4.
     */
    alignas(CACHE_LINE) _Atomic uint32_t state;
    /*
     * Asks the holder to stop spinning. Anyone sets it, and the seat's workers clear it. It is only
     * a hint, so it is relaxed.
     */
    _Atomic bool stop_spinning;

    /* Statistics, written by the seat's workers. They order nothing, so they are relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t steals;
    _Atomic uint64_t sleeps;
    /*
     * The seat's place. It changes under the seating lock, and is read without it. The near seats
     * only steer stealing, so they are relaxed.
     */
    alignas(CACHE_LINE) _Atomic int cpu;
    _Atomic uint32_t near_count;
    _Atomic uint32_t near[SCHEDULER_MAX_NEAR];
    /* These three change under the seating lock. Thieves read `holder` without it. */
    _Atomic(struct thread *) holder; /* NULL once a closed seat's last worker has left. */
    /* Whether the holder is waiting or retired, and there was no spare to hand the seat to. */
    bool is_vacant;
    /*
     * The workers that have returned from a wait, and run beside the holder. Adding one is step P1
     * for the holder, which reads this without the lock in step S2.
     */
    _Atomic(struct thread *) guests;
};

struct scheduler {
    struct seat *seats;
    /* How many seats are open. It changes under the seating lock, and step S2 reads it without. */
    _Atomic uint32_t seat_count;
    size_t stack_size;
    void *(*thread_main)(void *thread);
    struct task_source source;
    const struct loan_calls *loans;
    const sigset_t *signal_mask;
    _Atomic uint32_t spin_ns; /* Any thread may write it. It is only a hint, so it is relaxed. */
    _Atomic bool stopping;    /* Set once, by scheduler_free(). Step S2 reads it. */

    /* A bit for each seat, which its holder sets in step S1 and clears in S4. Step P2 reads it. */
    alignas(CACHE_LINE) _Atomic uint64_t sleepers[SCHEDULER_MAX_SEATS / 64];

    /*
     * How many `threads` there are. It only grows, under the seating lock. The store that raises it
     * publishes the new pointer to threads that read without the lock.
     */
    alignas(CACHE_LINE) _Atomic uint32_t thread_count;
    /*
     * A bit for each thread whose deque may have tasks. A thread sets its own bit before it pushes,
     * and clears it only when its deque is empty.
     */
    _Atomic uint64_t victims[SCHEDULER_MAX_WORKERS / 64];
    struct thread *threads[SCHEDULER_MAX_WORKERS];

    pthread_mutex_t seating_lock;
    struct thread *spares; /* The threads that wait for a seat to hold. Under the seating lock. */
    /* The spares that were given a seat since the lock was taken. seating_unlock() wakes them. */
    struct thread *to_wake;
    /* The CPUs that an unpinned worker may use. Under the seating lock. */
    cpu_set_t allowed_cpus[MAX_CPUS / CPU_SETSIZE];
};

static inline struct thread *thread_of(const struct worker *worker)
{
    return (struct thread *)(void *)worker;
}

static inline struct seat *seat_of(const struct thread *thread)
{
    return &thread->scheduler->seats[thread->worker.seat];
}

static inline bool source_has_work(struct thread *thread)
{
    const struct task_source *source = &thread->scheduler->source;
    return source->has_work(source->context, &thread->worker);
}

/* Whether the seat's holder may take tasks. It always may, unless the seats are borrowed. */
static inline bool may_take_tasks(struct thread *thread)
{
    const struct scheduler *scheduler = thread->scheduler;
    return !scheduler->loans ||
           scheduler->loans->has_loan(scheduler->source.context, &thread->worker);
}

/* Has the task source release what it keeps for a thread that will stop looking for work. */
static inline void source_release(struct thread *thread)
{
    struct wake_word unused[MAX_WAKE_WORDS];
    thread->scheduler->source.release(thread->scheduler->source.context, &thread->worker, unused);
}

static inline uint64_t bit_of(uint32_t index)
{
    return UINT64_C(1) << index % 64;
}

/* Returns the first thread from `index` on whose deque may have tasks, or NULL. */
static inline struct thread *next_victim(const struct scheduler *scheduler, uint32_t index)
{
    const uint32_t count = atomic_load(&scheduler->thread_count);
    for (; index < count; index = (index | 63) + 1) {
        const uint64_t bits = atomic_load(&scheduler->victims[index / 64]) >> index % 64;
        if (bits)
            return scheduler->threads[index + (uint32_t)__builtin_ctzll(bits)];
    }
    return NULL;
}

#define for_each_victim(victim, scheduler)                                                         \
    for (struct thread * (victim) = next_victim(scheduler, 0); (victim);                           \
         (victim) = next_victim(scheduler, (victim)->worker.index + 1))

/* These are defined in sleep.c. */

/* Does steps P2 to P4 for a worker that has published or seen work. It never wakes `skipped`. */
void sleep_notify(struct thread *thread, uint32_t skipped);
/* Whether any deque or the task source has work. It is the look of step S2. */
bool sleep_has_work(struct thread *thread);
/* Does H2 for a worker that will not look for work, and that may have been counted on. */
void sleep_hand_on(struct thread *thread, bool was_counted_on);
/* Wakes the futex of each seat that is waking, in case the thread that began that has stopped. */
void sleep_finish_wake_ups(struct scheduler *scheduler);
/* These three are for a seat's holder. Ending a search is H1 and H2, and sleeping is S1 to S4. */
void sleep_begin_search(struct thread *thread);
void sleep_end_search(struct thread *thread);
void sleep_until_woken(struct thread *thread);

/*
 * Whether the thread's seat is closed or has a guest, so that the thread should give it up and not
 * search. Step S2 reads this.
 */
bool must_step_down(const struct thread *thread);

/* These are defined in seating.c. */

/*
 * Makes a spare the holder of the seat, and starts a thread if there is no spare. It needs the
 * seating lock, which must then be released with seating_unlock().
 */
int seating_assign_spare(struct scheduler *scheduler, uint32_t seat);
/*
 * Assigns spares to vacant seats, while there are spares. It needs the seating lock, which must
 * then be released with seating_unlock().
 */
void seating_fill_vacancies(struct scheduler *scheduler);
/* Pins the thread to a CPU, or unpins it given -1. It needs the seating lock. */
int seating_pin(struct thread *thread, int cpu);
/* Releases the seating lock, and then wakes the spares that were assigned under it. */
void seating_unlock(struct scheduler *scheduler);
/* Sets or clears the thread's bit in `victims`. Only the thread itself may call this. */
void seating_list_as_victim(struct thread *thread, bool is_victim);
/* Has the spares exit, and then joins and frees every thread. `stopping` must be set. */
void seating_stop_all(struct scheduler *scheduler);
/* Sleeps until the thread is given a seat. Returns false if it has to exit instead. */
bool seating_await_seat(struct thread *thread);
/*
 * Makes the thread a spare if it is surplus, and otherwise pins it to its seat's CPU. Call it
 * between tasks, with an empty deque. It returns true once the thread holds a seat, which may be
 * much later, or false if the thread has to exit.
 */
bool seating_after_task(struct thread *thread);

/* A worker's main function, in worker.c. The argument is its struct thread. */
void *worker_main(void *argument);
