/* The scheduler as a whole: starting, pinning and stopping its workers. */
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "common/sched/internal.h"

#define SEATS_SIZE (SCHEDULER_MAX_SEATS * sizeof(struct seat))

/*
 * Sets the number of open seats, gives each new seat a holder, and wakes the seats that were
 * closed. If threads run out, it fails and leaves open only the seats that have a holder.
 */
static int fill_seats(struct scheduler *scheduler, uint32_t seat_count)
{
    int r = 0;
    pthread_mutex_lock(&scheduler->seating_lock);
    const uint32_t before = atomic_exchange(&scheduler->seat_count, seat_count);
    for (uint32_t i = before; i < seat_count && r == 0; i++) {
        scheduler->seats[i].cpu = -1;
        if (!scheduler->seats[i].holder && (r = seating_assign_spare(scheduler, i)) < 0)
            atomic_store(&scheduler->seat_count, i);
    }
    seating_fill_vacancies(scheduler);
    seating_unlock(scheduler);
    for (uint32_t i = scheduler->seat_count; i < before || i < seat_count; i++)
        scheduler_wake(scheduler, i);
    return r;
}

int scheduler_new(const struct scheduler_options *options, const struct task_source *source,
                  struct scheduler **out)
{
    if (options->seat_count == 0 || options->seat_count > SCHEDULER_MAX_SEATS)
        return -EINVAL;
    struct scheduler *scheduler = aligned_alloc(CACHE_LINE, sizeof *scheduler);
    if (!scheduler)
        return -ENOMEM;
    memset(scheduler, 0, sizeof *scheduler);
    /* This has room for the most seats that there can be, which costs nothing until touched. */
    if (!(scheduler->seats = map_zeros(SEATS_SIZE))) {
        free(scheduler);
        return -ENOMEM;
    }
    scheduler->source = *source;
    scheduler->loans = options->loans;
    scheduler->signal_mask = options->signal_mask;
    scheduler->thread_main = worker_main;
    scheduler->stack_size = options->stack_size;
    atomic_init(&scheduler->spin_ns, options->spin_ns);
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
    seating_stop_all(scheduler);
    munmap(scheduler->seats, SEATS_SIZE);
    free(scheduler);
}

uint32_t scheduler_resize(struct scheduler *scheduler, uint32_t seat_count)
{
    if (seat_count > 0 && seat_count <= SCHEDULER_MAX_SEATS)
        fill_seats(scheduler, seat_count);
    return scheduler->seat_count;
}

static void set_near(struct seat *seat, const struct seat_place *place)
{
    for (uint32_t i = 0; i < place->near_count; i++)
        atomic_store_explicit(&seat->near[i], place->near[i], memory_order_relaxed);
    atomic_store_explicit(&seat->near_count, place->near_count, memory_order_relaxed);
}

int scheduler_place(struct scheduler *scheduler, const struct seat_place *places)
{
    HOLD_LOCK(&scheduler->seating_lock);
    sched_getaffinity(0, sizeof scheduler->allowed_cpus, scheduler->allowed_cpus);
    for (uint32_t i = 0; i < scheduler->thread_count; i++)
        scheduler->threads[i]->cpu = CPU_UNKNOWN;
    int r = 0;
    for (uint32_t i = 0; i < scheduler->seat_count && r == 0; i++)
        r = places[i].cpu < 0 ? 0 : seating_pin(scheduler->seats[i].holder, places[i].cpu);
    for (uint32_t i = 0; i < scheduler->seat_count; i++) {
        scheduler->seats[i].cpu = r < 0 ? -1 : places[i].cpu;
        set_near(&scheduler->seats[i], &places[i]);
    }
    for (uint32_t i = 0; i < scheduler->thread_count; i++)
        if (r < 0 || scheduler->threads[i]->cpu == CPU_UNKNOWN)
            seating_pin(scheduler->threads[i], -1);
    return r;
}

void scheduler_report(const struct scheduler *scheduler, uint32_t seat, struct seat_report *out)
{
    const struct seat *reported = &scheduler->seats[seat];
    const uint32_t state = atomic_load_explicit(&reported->state, memory_order_relaxed);
    *out = (struct seat_report){
        .state = state > SEAT_ASLEEP ? SEAT_SEARCHING : state,
        .cpu = reported->cpu,
        .steals = atomic_load_explicit(&reported->steals, memory_order_relaxed),
        .sleeps = atomic_load_explicit(&reported->sleeps, memory_order_relaxed),
    };
}

void scheduler_stop_spinning(struct scheduler *scheduler, uint32_t seat)
{
    if (seat >= scheduler->seat_count)
        return;
    /* Read before writing: this is called for every job, and the seat is usually asleep already. */
    _Atomic bool *stop_spinning = &scheduler->seats[seat].stop_spinning;
    if (!atomic_load_explicit(stop_spinning, memory_order_relaxed))
        atomic_store_explicit(stop_spinning, true, memory_order_relaxed);
}

void scheduler_set_spin(struct scheduler *scheduler, uint32_t spin_ns)
{
    if (atomic_load_explicit(&scheduler->spin_ns, memory_order_relaxed) != spin_ns)
        atomic_store_explicit(&scheduler->spin_ns, spin_ns, memory_order_relaxed);
}
