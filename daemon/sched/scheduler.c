/* The scheduler as a whole: starting, pinning and stopping its workers. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/sched/internal.h"

static void *alloc_lines(size_t size)
{
    void *memory = aligned_alloc(SCHED_CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static int fill_seats(struct scheduler *scheduler, uint32_t seat_count)
{
    scheduler->seats = alloc_lines(seat_count * sizeof *scheduler->seats);
    if (!scheduler->seats)
        return -ENOMEM;
    scheduler->seat_count = seat_count;
    int r = 0;
    pthread_mutex_lock(&scheduler->staff_lock);
    for (uint32_t i = 0; i < seat_count && r == 0; i++) {
        scheduler->seats[i].cpu = -1;
        r = staff_hire(scheduler, i);
    }
    staff_unlock(scheduler);
    return r;
}

int scheduler_new(const struct scheduler_options *options, const struct outside *outside,
                  struct scheduler **out)
{
    if (options->seat_count == 0 || options->seat_count > SCHEDULER_MAX_SEATS)
        return -EINVAL;
    struct scheduler *scheduler = alloc_lines(sizeof *scheduler);
    if (!scheduler)
        return -ENOMEM;
    scheduler->outside = *outside;
    scheduler->stack_size = options->stack_size;
    atomic_init(&scheduler->spin_ns, options->spin_ns);
    pthread_mutex_init(&scheduler->staff_lock, NULL);
    sched_getaffinity(0, sizeof scheduler->allowed_cpus, scheduler->allowed_cpus);

    const int r = fill_seats(scheduler, options->seat_count);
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
    for (uint32_t i = 0; i < scheduler->seat_count; i++)
        scheduler_wake(scheduler, i);
    staff_dismiss_all(scheduler);
    pthread_mutex_destroy(&scheduler->staff_lock);
    free(scheduler->seats);
    free(scheduler);
}

int scheduler_pin(struct scheduler *scheduler, const int *cpus)
{
    int r = 0;
    pthread_mutex_lock(&scheduler->staff_lock);
    for (uint32_t i = 0; i < scheduler->seat_count && r == 0; i++)
        r = staff_pin(scheduler->threads[i], cpus[i]);
    for (uint32_t i = 0; i < scheduler->seat_count; i++) {
        scheduler->seats[i].cpu = r < 0 ? -1 : cpus[i];
        staff_pin(scheduler->threads[i], scheduler->seats[i].cpu);
    }
    pthread_mutex_unlock(&scheduler->staff_lock);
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
