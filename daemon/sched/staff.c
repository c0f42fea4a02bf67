/*
 * Who holds each seat. A worker that must wait hands its seat to a spare thread. When it returns it
 * is a guest, and runs at once: were it to wait for a seat, it might hold a lock that every holder
 * is waiting for. Whichever of a seat's workers is next between tasks becomes a spare.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/sched/internal.h"

static void fill_cpu_set(cpu_set_t *set, const struct scheduler *scheduler, int cpu)
{
    memcpy(set, scheduler->allowed_cpus, sizeof scheduler->allowed_cpus);
    if (cpu >= 0) {
        CPU_ZERO_S(sizeof scheduler->allowed_cpus, set);
        CPU_SET_S((size_t)cpu, sizeof scheduler->allowed_cpus, set);
    }
}

int staff_pin(struct thread *thread, int cpu)
{
    if (thread->cpu == cpu)
        return 0;
    cpu_set_t set[MAX_CPUS / CPU_SETSIZE];
    fill_cpu_set(set, thread->scheduler, cpu);
    thread->cpu = cpu;
    return -pthread_setaffinity_np(thread->id, sizeof set, set);
}

void staff_list(struct thread *thread, bool is_victim)
{
    _Atomic uint64_t *word = &thread->scheduler->victims[thread->worker.index / 64];
    if (is_victim)
        atomic_fetch_or(word, bit_of(thread->worker.index));
    else
        atomic_fetch_and(word, ~bit_of(thread->worker.index));
}

static void thread_free(struct thread *thread)
{
    deque_deinit(&thread->deque);
    sem_destroy(&thread->called);
    free(thread);
}

/* It waits to be called, as any spare does. */
static int start_thread(struct thread *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int r = pthread_attr_setstacksize(&attributes, thread->scheduler->stack_size);
    if (r == 0)
        r = pthread_create(&thread->id, &attributes, worker_main, thread);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return -r;

    char name[16];
    snprintf(name, sizeof name, "wsd-work-%u", thread->worker.index % MAX_WORKERS);
    pthread_setname_np(thread->id, name);
    return 0;
}

static int add_spare(struct scheduler *scheduler)
{
    const uint32_t index = atomic_load(&scheduler->thread_count);
    if (index == scheduler->seat_count + SCHEDULER_MAX_SPARES)
        return -EAGAIN;
    struct thread *thread = aligned_alloc(alignof(struct thread), sizeof *thread);
    if (!thread)
        return -ENOMEM;
    /* It inherits this thread's affinity, so it must not seem to be where it is wanted already. */
    *thread = (struct thread){
        .worker.index = index,
        .scheduler = scheduler,
        .random = index * 2654435761U,
        .cpu = index < scheduler->seat_count ? -1 : MAX_CPUS,
    };
    sem_init(&thread->called, 0, 0);
    const int r = deque_init(&thread->deque) < 0 ? -ENOMEM : start_thread(thread);
    if (r < 0) {
        thread_free(thread);
        return r;
    }
    scheduler->threads[index] = scheduler->spares = thread;
    atomic_store(&scheduler->thread_count, index + 1);
    return 0;
}

int staff_hire(struct scheduler *scheduler, uint32_t seat)
{
    const int r = scheduler->spares ? 0 : add_spare(scheduler);
    if (r < 0)
        return r;
    const int cpu = scheduler->seats[seat].cpu;
    struct thread **place = &scheduler->spares;
    while ((*place)->cpu != cpu && (*place)->next)
        place = &(*place)->next;
    struct thread *thread = *place;
    *place = thread->next;

    thread->worker.seat = seat;
    scheduler->seats[seat].holder = thread;
    scheduler->seats[seat].is_vacant = false;
    staff_pin(thread, cpu);
    sem_post(&thread->called);
    return 0;
}

/* Needs the staff lock. Takes `thread` off its seat, unless it is the only worker there. */
static bool step_down(struct thread *thread)
{
    struct seat *seat = seat_of(thread);
    struct thread *guest = atomic_load(&seat->guests);
    if (!guest)
        return false;
    if (thread == seat->holder)
        seat->holder = thread = guest;
    if (guest == thread) {
        atomic_store(&seat->guests, guest->next);
        return true;
    }
    while (guest->next != thread)
        guest = guest->next;
    guest->next = thread->next;
    return true;
}

bool staff_settle(struct thread *thread)
{
    struct scheduler *scheduler = thread->scheduler;
    if (!atomic_load(&seat_of(thread)->guests)) {
        staff_pin(thread, seat_of(thread)->cpu);
        return true;
    }
    worker_rest(thread);
    pthread_mutex_lock(&scheduler->staff_lock);
    const bool is_spare = step_down(thread);
    const bool stopping = atomic_load(&scheduler->stopping);
    if (is_spare) {
        staff_list(thread, false);
        thread->next = scheduler->spares;
        scheduler->spares = thread;
        for (uint32_t seat = 0; scheduler->spares && seat < scheduler->seat_count; seat++)
            if (scheduler->seats[seat].is_vacant)
                staff_hire(scheduler, seat);
    }
    pthread_mutex_unlock(&scheduler->staff_lock);
    return !is_spare || (!stopping && staff_await_call(thread));
}

bool staff_await_call(struct thread *thread)
{
    while (sem_wait(&thread->called) < 0)
        continue;
    staff_list(thread, true);
    return !thread->dismissed;
}

void staff_dismiss_all(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->staff_lock);
    for (struct thread *spare = scheduler->spares; spare; spare = spare->next) {
        spare->dismissed = true;
        sem_post(&spare->called);
    }
    pthread_mutex_unlock(&scheduler->staff_lock);

    const uint32_t count = atomic_load(&scheduler->thread_count);
    for (uint32_t i = 0; i < count; i++)
        pthread_join(scheduler->threads[i]->id, NULL);
    for (uint32_t i = 0; i < count; i++)
        thread_free(scheduler->threads[i]);
}

void worker_leave_seat(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    struct scheduler *scheduler = thread->scheduler;
    if (thread->away++)
        return;
    worker_rest(thread);
    if (deque_is_empty(&thread->deque))
        staff_list(thread, false);
    pthread_mutex_lock(&scheduler->staff_lock);
    if (!step_down(thread) && staff_hire(scheduler, worker->seat) < 0)
        seat_of(thread)->is_vacant = true;
    pthread_mutex_unlock(&scheduler->staff_lock);
}

void worker_return_to_seat(struct worker *worker)
{
    struct thread *thread = thread_of(worker);
    struct scheduler *scheduler = thread->scheduler;
    struct seat *seat = seat_of(thread);
    if (--thread->away)
        return;
    staff_list(thread, true);
    pthread_mutex_lock(&scheduler->staff_lock);
    const bool is_guest = seat->holder != thread;
    if (!is_guest) {
        seat->is_vacant = false;
    } else {
        thread->next = atomic_load(&seat->guests);
        atomic_store(&seat->guests, thread); /* As P1, for the holder alone. */
    }
    pthread_mutex_unlock(&scheduler->staff_lock);

    /* An idle holder steps down at once. A busy one may be long, so the guest may go elsewhere. */
    if (is_guest && atomic_load(&seat->state) == SEAT_BUSY)
        staff_pin(thread, -1);
    else if (is_guest)
        scheduler_wake(scheduler, worker->seat);
}
