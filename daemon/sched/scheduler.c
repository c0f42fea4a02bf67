/* The scheduler as a whole: starting, pinning and stopping its workers. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/sched/internal.h"

#define STACK_SIZE (8U << 20)
#define MAX_CPUS   8192

static void *alloc_lines(size_t size)
{
    void *memory = aligned_alloc(SCHED_CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static int start_worker(struct seat *seat)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    const int r = pthread_create(&seat->thread, &attributes, worker_main, seat);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return -r;

    char name[16];
    snprintf(name, sizeof name, "wsd-seat-%u", seat->index % SCHEDULER_MAX_SEATS);
    pthread_setname_np(seat->thread, name);
    return 0;
}

static int fill_seats(struct scheduler *scheduler, uint32_t seat_count)
{
    scheduler->seats = alloc_lines(seat_count * sizeof *scheduler->seats);
    if (!scheduler->seats)
        return -ENOMEM;
    scheduler->seat_count = seat_count;
    for (uint32_t i = 0; i < seat_count; i++) {
        struct seat *seat = &scheduler->seats[i];
        seat->scheduler = scheduler;
        seat->index = i;
        seat->random = i * 2654435761U;
        seat->cpu = -1;
        if (deque_init(&seat->deque) < 0)
            return -ENOMEM;
    }
    for (; scheduler->started < seat_count; scheduler->started++) {
        const int r = start_worker(&scheduler->seats[scheduler->started]);
        if (r < 0)
            return r;
    }
    return 0;
}

int scheduler_new(uint32_t seat_count, uint32_t spin_ns, const struct outside *outside,
                  struct scheduler **out)
{
    if (seat_count == 0 || seat_count > SCHEDULER_MAX_SEATS)
        return -EINVAL;
    struct scheduler *scheduler = alloc_lines(sizeof *scheduler);
    if (!scheduler)
        return -ENOMEM;
    scheduler->outside = *outside;
    atomic_init(&scheduler->spin_ns, spin_ns);
    pthread_mutex_init(&scheduler->inbound.lock, NULL);

    const int r = fill_seats(scheduler, seat_count);
    if (r < 0) {
        scheduler_free(scheduler);
        return r;
    }
    *out = scheduler;
    return 0;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    scheduler_set_spin(scheduler, 0);
    atomic_store(&scheduler->stopping, true);
    for (uint32_t i = 0; i < scheduler->started; i++)
        scheduler_wake(scheduler, i);
    for (uint32_t i = 0; i < scheduler->started; i++)
        pthread_join(scheduler->seats[i].thread, NULL);
    for (uint32_t i = 0; i < scheduler->seat_count; i++)
        deque_deinit(&scheduler->seats[i].deque);
    pthread_mutex_destroy(&scheduler->inbound.lock);
    free(scheduler->seats);
    free(scheduler);
}

int scheduler_pin(struct scheduler *scheduler, const int *cpus)
{
    cpu_set_t set[MAX_CPUS / CPU_SETSIZE];
    int r = 0;
    for (uint32_t i = 0; i < scheduler->seat_count && r == 0; i++) {
        CPU_ZERO_S(sizeof set, set);
        CPU_SET_S((size_t)cpus[i], sizeof set, set);
        r = -pthread_setaffinity_np(scheduler->seats[i].thread, sizeof set, set);
    }

    const bool undo = r < 0 && sched_getaffinity(0, sizeof set, set) == 0;
    for (uint32_t i = 0; i < scheduler->seat_count; i++) {
        scheduler->seats[i].cpu = r < 0 ? -1 : cpus[i];
        if (undo)
            pthread_setaffinity_np(scheduler->seats[i].thread, sizeof set, set);
    }
    return r;
}

void scheduler_report(const struct scheduler *scheduler, uint32_t seat, struct seat_report *out)
{
    const struct seat *reported = &scheduler->seats[seat];
    *out = (struct seat_report){
        .state = atomic_load_explicit(&reported->state, memory_order_relaxed),
        .cpu = reported->cpu,
        .steals = atomic_load_explicit(&reported->steals, memory_order_relaxed),
        .sleeps = atomic_load_explicit(&reported->sleeps, memory_order_relaxed),
    };
}

void scheduler_submit(struct scheduler *scheduler, struct task *task)
{
    inbound_push(&scheduler->inbound, task);
    scheduler_notify(scheduler);
}

void scheduler_vacate(struct scheduler *scheduler, uint32_t seat)
{
    if (seat >= scheduler->seat_count)
        return;
    /* Read first: this is asked for every job, of a seat that is usually asleep already. */
    _Atomic bool *vacate = &scheduler->seats[seat].vacate;
    if (!atomic_load_explicit(vacate, memory_order_relaxed))
        atomic_store_explicit(vacate, true, memory_order_relaxed);
}

void scheduler_set_spin(struct scheduler *scheduler, uint32_t spin_ns)
{
    if (atomic_load_explicit(&scheduler->spin_ns, memory_order_relaxed) != spin_ns)
        atomic_store_explicit(&scheduler->spin_ns, spin_ns, memory_order_relaxed);
}
