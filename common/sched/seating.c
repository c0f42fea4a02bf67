/*
 * Seating: which thread holds each seat. A worker that must wait hands its seat to a spare thread.
 * When the worker returns, it runs at once, as a *guest* of the seat. If it waited for a seat
 * instead, it might hold a lock that every holder is waiting for. Whichever of a seat's workers is
 * next between tasks becomes a spare.
 *
 * A seat is *open* unless a resize has closed it. It is *vacant* if its holder has stopped serving
 * it and no spare could be had: the holder then stays on record until another thread takes over.
 *
 * A struct thread is a struct worker with the scheduler's private fields. A *victim* is a thread
 * that thieves may steal from. Functions named seating_* are described in internal.h, the other
 * public ones in scheduler.h, and steps such as P1 in README.md.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/sched/internal.h"

/*
 * The stack guard is large, so that a callback with large locals cannot reach past it into another
 * stack.
 */
#define GUARD_SIZE (1 << 20)

static void fill_cpu_set(cpu_set_t *set, const struct scheduler *scheduler, int cpu)
{
    memcpy(set, scheduler->allowed_cpus, sizeof scheduler->allowed_cpus);
    if (cpu >= 0) {
        CPU_ZERO_S(sizeof scheduler->allowed_cpus, set);
        CPU_SET_S((size_t)cpu, sizeof scheduler->allowed_cpus, set);
    }
}

int seating_pin(struct thread *thread, int cpu)
{
    if (thread->cpu == cpu || thread->is_outside)
        return 0;
    cpu_set_t set[MAX_CPUS / CPU_SETSIZE];
    fill_cpu_set(set, thread->scheduler, cpu);
    thread->cpu = cpu;
    return -pthread_setaffinity_np(thread->id, sizeof set, set);
}

void seating_list_as_victim(struct thread *thread, bool is_victim)
{
    _Atomic uint64_t *word = &thread->scheduler->victims[thread->worker.index / 64];
    thread->is_victim = is_victim;
    if (is_victim)
        atomic_fetch_or(word, bit_of(thread->worker.index));
    else
        atomic_fetch_and(word, ~bit_of(thread->worker.index));
}

static void thread_free(struct thread *thread)
{
    deque_deinit(&thread->deque);
    sem_destroy(&thread->wake_up);
    free(thread);
}

/* Starts the thread, which sleeps until it is given a seat, as any spare does. */
static int start_thread(struct thread *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, GUARD_SIZE);
    int r = pthread_attr_setstacksize(&attributes, thread->scheduler->stack_size);
    sigset_t own_mask;
    pthread_sigmask(SIG_SETMASK, thread->scheduler->signal_mask, &own_mask);
    if (r == 0)
        r = pthread_create(&thread->id, &attributes, thread->scheduler->thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &own_mask, NULL);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return -r;

    char name[16];
    snprintf(name, sizeof name, "wsd-work-%u", thread->worker.index % SCHEDULER_MAX_WORKERS);
    pthread_setname_np(thread->id, name);
    return 0;
}

/* Adds a worker, and starts its thread unless it `is_outside`. It needs the seating lock. */
static int add_worker(struct scheduler *scheduler, bool is_outside, struct thread **out)
{
    const uint32_t index = atomic_load(&scheduler->thread_count);
    if (index >= scheduler->seat_count + SCHEDULER_MAX_SPARES)
        return -EAGAIN;
    struct thread *thread = aligned_alloc(alignof(struct thread), sizeof *thread);
    if (!thread)
        return -ENOMEM;
    /* The new thread inherits this one's affinity, so its CPU is unknown until it is pinned. */
    *thread = (struct thread){
        .worker = { .index = index, .seat_count = &scheduler->seat_count },
        .enough_depth = 5,
        .scheduler = scheduler,
        .random = index * 2654435761U,
        .is_outside = is_outside,
        .home = SCHEDULER_ANY_SEAT,
        .cpu = CPU_UNKNOWN,
    };
    sem_init(&thread->wake_up, 0, 0);
    const int r = deque_init(&thread->deque) < 0 ? -ENOMEM : is_outside ? 0 : start_thread(thread);
    if (r < 0) {
        thread_free(thread);
        return r;
    }
    *out = scheduler->threads[index] = thread;
    atomic_store(&scheduler->thread_count, index + 1);
    return 0;
}

int scheduler_add_outside_worker(struct scheduler *scheduler, struct worker **out)
{
    struct thread *thread;
    HOLD_LOCK(&scheduler->seating_lock);
    const int r = add_worker(scheduler, true, &thread);
    if (r == 0)
        *out = &thread->worker;
    return r;
}

int seating_assign_spare(struct scheduler *scheduler, uint32_t seat)
{
    const int r = scheduler->spares ? 0 : add_worker(scheduler, false, &scheduler->spares);
    if (r < 0)
        return r;
    const int cpu = scheduler->seats[seat].cpu;
    /* Prefer a spare that is already pinned to the seat's CPU. */
    struct thread **place = &scheduler->spares;
    while ((*place)->cpu != cpu && (*place)->next)
        place = &(*place)->next;
    struct thread *thread = *place;
    *place = thread->next;

    thread->worker.seat = seat;
    atomic_store(&thread->is_seated, true);
    scheduler->seats[seat].holder = thread;
    scheduler->seats[seat].is_vacant = false;
    seating_pin(thread, cpu);
    thread->next = scheduler->to_wake;
    scheduler->to_wake = thread;
    return 0;
}

/* Releases the seating lock, and returns the list of threads that the caller must wake. */
static struct thread *unlock(struct scheduler *scheduler)
{
    struct thread *to_wake = scheduler->to_wake;
    scheduler->to_wake = NULL;
    pthread_mutex_unlock(&scheduler->seating_lock);
    return to_wake;
}

/*
 * Wakes a list of threads. Call it last, since a thread that is woken on this CPU may take the CPU
 * for a whole time slice.
 */
static void wake_all(struct thread *to_wake)
{
    for (struct thread *next; to_wake; to_wake = next) {
        next = to_wake->next;
        sem_post(&to_wake->wake_up);
    }
}

void seating_unlock(struct scheduler *scheduler)
{
    wake_all(unlock(scheduler));
}

bool scheduler_has_spare(struct scheduler *scheduler)
{
    if (pthread_mutex_trylock(&scheduler->seating_lock) != 0)
        return false;
    const bool has_spare = scheduler->spares;
    pthread_mutex_unlock(&scheduler->seating_lock);
    return has_spare;
}

void scheduler_await_lock(struct scheduler *scheduler)
{
    await_unlocked(&scheduler->seating_lock);
}

bool worker_is_seated(const struct worker *worker)
{
    return atomic_load(&thread_of(worker)->is_seated);
}

bool worker_is_surplus(const struct worker *worker)
{
    return !worker_is_seated(worker) || must_step_down(thread_of(worker));
}

/* step_down(), unseat() and seat_as_guest() need the seating lock. */

/*
 * Takes `thread` off its seat, and makes a guest the holder in its place if need be. Returns false,
 * and does nothing, if it is the only worker there and the seat is open.
 */
static bool step_down(struct thread *thread)
{
    struct seat *seat = seat_of(thread);
    struct thread *guest = atomic_load(&seat->guests), *unlisted = thread;
    if (!must_step_down(thread))
        return false;
    atomic_store(&thread->is_seated, false);
    if (!guest) {
        seat->holder = NULL;
        seat->is_vacant = false;
        return true;
    }
    /*
     * A holder's place goes to the first guest, which then is the one to come off the list of
     * guests.
     */
    if (thread == seat->holder)
        seat->holder = unlisted = guest;
    if (guest == unlisted) {
        atomic_store(&seat->guests, guest->next);
        return true;
    }
    while (guest->next != unlisted)
        guest = guest->next;
    guest->next = unlisted->next;
    return true;
}

/*
 * Takes `thread` off its seat, if it has one, and leaves the seat to another worker. Returns false
 * if it is the only worker of an open seat, and no spare is to be had.
 */
static bool unseat(struct thread *thread)
{
    if (!atomic_load(&thread->is_seated) || step_down(thread))
        return true;
    if (seating_assign_spare(thread->scheduler, thread->worker.seat) < 0)
        return false;
    atomic_store(&thread->is_seated, false);
    return true;
}

static void seat_as_guest(struct thread *thread)
{
    struct seat *seat = seat_of(thread);
    atomic_store(&thread->is_seated, true);
    thread->next = atomic_load(&seat->guests);
    atomic_store(&seat->guests, thread); /* This is P1, for work that only the holder sees. */
}

/* Unseating the absent holder of a vacant seat gives the seat to a spare. */
void seating_fill_vacancies(struct scheduler *scheduler)
{
    for (uint32_t seat = 0; scheduler->spares && seat < scheduler->seat_count; seat++)
        if (scheduler->seats[seat].is_vacant)
            unseat(scheduler->seats[seat].holder);
}

bool seating_after_task(struct thread *thread)
{
    struct scheduler *scheduler = thread->scheduler;
    const bool is_surplus = worker_is_surplus(&thread->worker);
    if (!is_surplus && thread->cpu == seat_of(thread)->cpu)
        return true;
    source_release(thread);
    pthread_mutex_lock(&scheduler->seating_lock);
    const bool is_spare = !atomic_load(&thread->is_seated) || step_down(thread);
    const bool stopping = atomic_load(&scheduler->stopping);
    if (is_spare) {
        seating_list_as_victim(thread, false);
        thread->next = scheduler->spares;
        scheduler->spares = thread;
        seating_fill_vacancies(scheduler);
    } else {
        seating_pin(thread, seat_of(thread)->cpu);
    }
    seating_unlock(scheduler);
    return !is_spare || (!stopping && seating_await_seat(thread));
}

bool seating_await_seat(struct thread *thread)
{
    while (sem_wait(&thread->wake_up) < 0)
        continue;
    seating_list_as_victim(thread, true);
    return !thread->must_exit;
}

void seating_stop_all(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->seating_lock);
    for (struct thread *spare = scheduler->spares; spare; spare = spare->next) {
        spare->must_exit = true;
        sem_post(&spare->wake_up);
    }
    pthread_mutex_unlock(&scheduler->seating_lock);

    const uint32_t count = atomic_load(&scheduler->thread_count);
    for (uint32_t i = 0; i < count; i++)
        if (!scheduler->threads[i]->is_outside)
            pthread_join(scheduler->threads[i]->id, NULL);
    for (uint32_t i = 0; i < count; i++)
        thread_free(scheduler->threads[i]);
}

bool scheduler_evict(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    pthread_mutex_lock(&thread->scheduler->seating_lock);
    const bool is_evicted = atomic_load(&thread->is_seated) && unseat(thread);
    if (is_evicted)
        seating_pin(thread, -1);
    seating_unlock(thread->scheduler);
    return is_evicted;
}

/* The retired thread's deque stays open to thieves. */
bool scheduler_retire(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    pthread_mutex_lock(&thread->scheduler->seating_lock);
    thread->retired = true;
    const bool is_replaced = unseat(thread);
    if (!is_replaced)
        seat_of(thread)->is_vacant = true;
    seating_unlock(thread->scheduler);
    sleep_finish_wake_ups(thread->scheduler);
    scheduler_notify(thread->scheduler);
    /*
     * A thread that stopped inside worker_leave_seat() may never have woken the seat's new holder.
     */
    return is_replaced && !atomic_load(&thread->owes_wake_up);
}

bool worker_leave_seat(struct worker *worker, void (*on_leaving)(void *), void *context)
{
    struct thread *thread = thread_of(worker);
    source_release(thread);
    if (deque_is_empty(&thread->deque))
        seating_list_as_victim(thread, false);
    pthread_mutex_lock(&thread->scheduler->seating_lock);
    const bool has_left = unseat(thread);
    if (!has_left)
        seat_of(thread)->is_vacant = true;
    atomic_store(&thread->owes_wake_up, true);
    struct thread *to_wake = unlock(thread->scheduler);
    if (has_left && on_leaving)
        on_leaving(context);
    wake_all(to_wake);
    atomic_store(&thread->owes_wake_up, false);
    return has_left;
}

void worker_return_to_seat(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    struct scheduler *scheduler = thread->scheduler;
    seating_list_as_victim(thread, true);
    pthread_mutex_lock(&scheduler->seating_lock);
    if (!atomic_load(&thread->is_seated))
        worker->seat %= scheduler->seat_count; /* Its seat may have been closed meanwhile. */
    struct seat *seat = seat_of(thread);
    if (!atomic_load(&thread->is_seated))
        seat_as_guest(thread);
    else if (seat->holder == thread)
        seat->is_vacant = false;
    /*
     * An idle holder steps down as soon as it is woken. A busy one may take long, so then the guest
     * is unpinned, and can run on another CPU.
     */
    const bool is_guest = seat->holder != thread;
    const bool is_busy = atomic_load(&seat->state) == SEAT_BUSY;
    if (is_guest && seat->is_vacant) {
        step_down(seat->holder);
        seat->is_vacant = false;
    } else if (is_guest && is_busy) {
        seating_pin(thread, -1);
    }
    pthread_mutex_unlock(&scheduler->seating_lock);
    if (is_guest && !is_busy)
        scheduler_wake(scheduler, worker->seat);
}

/* The thread's CPU is marked unknown, since its task may go on to change its affinity. */
void worker_unpin(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    HOLD_LOCK(&thread->scheduler->seating_lock);
    seating_pin(thread, -1);
    thread->cpu = CPU_UNKNOWN;
}

bool worker_await_seat(struct worker *worker, uint64_t deadline_ns)
{
    struct thread *thread = thread_of(worker);
    if (deadline_ns == NO_DEADLINE)
        return seating_await_seat(thread);
    const struct timespec wall = wall_time_of(deadline_ns);
    if (TEMP_FAILURE_RETRY(sem_timedwait(&thread->wake_up, &wall)) < 0)
        return false;
    seating_list_as_victim(thread, true);
    return true;
}

/*
 * `worker` steps down here, and not after its task. Otherwise the waiter might run first, find
 * itself a guest, and give the seat up again.
 */
void worker_hand_seat_to(struct worker *worker, struct worker *waiter)
{
    struct thread *thread = thread_of(waiter);
    pthread_mutex_lock(&thread->scheduler->seating_lock);
    const bool is_retired = thread->retired;
    if (!is_retired) {
        waiter->seat = worker->seat;
        seat_as_guest(thread);
        step_down(thread_of(worker));
        seating_pin(thread, seat_of(thread)->cpu);
    }
    pthread_mutex_unlock(&thread->scheduler->seating_lock);
    if (!is_retired)
        sem_post(&thread->wake_up);
}
