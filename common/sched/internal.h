/* What the scheduler's own files share. Step numbers refer to README.md. */
#pragma once

#include <semaphore.h>

#include "common/base/lock.h"
#include "common/sched/deque.h"
#include "common/sched/scheduler.h"

#define CPU_UNKNOWN MAX_CPUS

/* A worker in full. */
struct thread {
    struct worker worker; /* First, for thread_of(). */
    struct scheduler *scheduler;
    /* The seat not to wake for what is in the deque. A hint, by the owner; relaxed. */
    _Atomic uint32_t skipped;

    /* Its own; or, while it is a spare, under the staff lock. */
    uint32_t random;
    uint32_t woken; /* The seat that it woke last. */
    uint64_t may_yield_ns;
    bool lacks_waitv;
    bool is_victim; /* Whether its bit in `victims` is set. */
    bool must_exit;
    _Atomic bool owes_wake_up; /* It has hired another for its seat, and is yet to wake it. */

    /* Changed under the staff lock. */
    _Atomic bool is_seated; /* As a holder or a guest. */
    _Atomic int cpu;        /* Where it is pinned, or -1. */
    bool retired;

    /* Among its seat's guests, the spares or the hired. Under the staff lock. */
    struct thread *next;
    sem_t wake_up; /* Posted when it is given a seat, or is to end. */
    pthread_t id;

    struct deque deque;
};

/* Two more ways of searching, which the outside is not told of. */
enum {
    SEAT_WAKING = SEAT_ASLEEP + 1,
    SEAT_COUNTED_ON,
};

struct seat {
    /* A state, and a futex. By the holder, and by a producer in steps P3 and P4. */
    alignas(CACHE_LINE) _Atomic uint32_t state;
    /* A hint to stop spinning. Set by anyone, cleared by the holder; relaxed. */
    _Atomic bool stop_spinning;

    /* Statistics, by the seat's workers; relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t steals;
    _Atomic uint64_t sleeps;
    /* Changed under the staff lock. The near seats are a hint; relaxed. */
    alignas(CACHE_LINE) _Atomic int cpu;
    _Atomic uint32_t near_count;
    _Atomic uint32_t near[SCHEDULER_MAX_NEAR];
    /* The same. Guests have returned from a wait, and run beside the holder. */
    _Atomic(struct thread *) holder; /* NULL once the seat is closed and left. */
    bool is_vacant; /* Its holder is waiting, and there was no spare to hand it to. */
    _Atomic(struct thread *) guests; /* Read without it, to see if there are any. */
};

struct scheduler {
    struct seat *seats;
    _Atomic uint32_t seat_count; /* Those above are closed. Changed under the staff lock. */
    size_t stack_size;
    void *(*thread_main)(void *thread);
    struct task_source source;
    _Atomic uint32_t spin_ns; /* A hint, by anyone; relaxed. */
    _Atomic bool stopping;

    /* A bit per seat, set from step S1 to S4 by its holder. */
    alignas(CACHE_LINE) _Atomic uint64_t sleepers[SCHEDULER_MAX_SEATS / 64];

    /* Added to under the staff lock, and never taken from. The count publishes the pointers. */
    alignas(CACHE_LINE) _Atomic uint32_t thread_count;
    /* A bit per thread, set by itself before it pushes, and cleared only with its deque empty. */
    _Atomic uint64_t victims[SCHEDULER_MAX_WORKERS / 64];
    struct thread *threads[SCHEDULER_MAX_WORKERS];

    pthread_mutex_t seating_lock;
    struct thread *spares;
    struct thread *to_wake; /* Since the lock was taken. They are called once it is released. */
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

/* Whether the holder is to give up its seat, and so should not search. Step S2 reads this. */
static inline bool must_step_down(const struct thread *thread)
{
    return scheduler_seat_has_surplus(thread->scheduler, thread->worker.seat);
}

static inline bool source_has_work(struct thread *thread)
{
    const struct task_source *source = &thread->scheduler->source;
    return source->has_work(source->context, &thread->worker);
}

/* Has the task source release what it keeps for a thread that will not look for work for a while.
 */
static inline void source_release(struct thread *thread)
{
    struct wake_word unused[SCHEDULER_MAX_WAKE_WORDS];
    thread->scheduler->source.release(thread->scheduler->source.context, &thread->worker, unused);
}

static inline uint64_t bit_of(uint32_t index)
{
    return UINT64_C(1) << index % 64;
}

/* The first thread from `index` on whose deque may have tasks, or NULL. */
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

/* sleep.c. All but the first are for a seat's holder. */
void sleep_notify(struct thread *thread, uint32_t skipped);
void sleep_finish_wake_ups(struct scheduler *scheduler);
void sleep_begin_search(struct thread *thread);
void sleep_end_search(struct thread *thread);
void sleep_until_woken(struct thread *thread);

/* staff.c */
int seating_assign_spare(struct scheduler *scheduler,
                         uint32_t seat); /* These three need the staff lock. */
void seating_fill_vacancies(struct scheduler *scheduler);
int seating_pin(struct thread *thread, int cpu);  /* -1 unpins. */
void seating_unlock(struct scheduler *scheduler); /* The way to release it after a hire. */
void seating_list_as_victim(struct thread *thread, bool is_victim); /* For the thread itself. */
void seating_stop_all(struct scheduler *scheduler);
/* These return, perhaps much later, true once the thread holds a seat; or false if it is to end. */
bool seating_await_seat(struct thread *thread); /* For a spare. */
bool seating_after_task(struct thread *thread); /* Between tasks, with an empty deque. */

/* worker.c */
void *worker_main(void *argument); /* The thread. */
