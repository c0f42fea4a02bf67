#include "libclient/connection/ring.h"

#include <sched.h>
#include <string.h>

#include "common/base/futex.h"
#include "common/base/memfd.h"

/* The daemon's death wakes no futex, so a thread that sleeps checks the socket this often. */
#define LIVENESS_INTERVAL_NS (100 * MILLISECOND)

#define SEATS_LOOKED_AT 8

int ring_init(struct ring *ring, struct connection *connection, struct error *error)
{
    *ring = (struct ring){ .connection = connection };
    CLEANUP(closep) const int status_fd = wire_take_fd(&connection->reader);
    CLEANUP(closep) const int channel_fd = wire_take_fd(&connection->reader);
    void *pool_status = NULL, *channel = NULL;
    int r = memfd_map(status_fd, sizeof *ring->pool_status, PROT_READ, &pool_status, error);
    if (r == 0)
        r = memfd_map(channel_fd, sizeof *ring->channel, PROT_READ | PROT_WRITE, &channel, error);
    ring->pool_status = pool_status;
    ring->channel = channel;
    if (r < 0)
        return r;

    ring->woken = calloc(MAX_SEATS, sizeof *ring->woken);
    if (!ring->woken)
        return fail_memory(error);
    for (; ring->free_count < CHANNEL_SLOTS; ring->free_count++)
        ring->free_slots[ring->free_count] = (uint16_t)(CHANNEL_SLOTS - 1 - ring->free_count);
    return 0;
}

void ring_deinit(struct ring *ring)
{
    if (ring->pool_status)
        munmap((void *)ring->pool_status, sizeof *ring->pool_status);
    if (ring->channel)
        munmap(ring->channel, sizeof *ring->channel);
    free((void *)ring->woken);
}

struct slot *ring_take_slot(struct ring *ring)
{
    return ring->free_count ? &ring->channel->slots[ring->free_slots[--ring->free_count]] : NULL;
}

void ring_return_slot(struct ring *ring, struct slot *slot)
{
    ring->free_slots[ring->free_count++] = (uint16_t)(slot - ring->channel->slots);
}

uint32_t ring_home_seat(const struct ring *ring)
{
    const size_t cpu = (size_t)sched_getcpu();
    return cpu < COUNT_OF(ring->pool_status->seat_of_cpu) ? ring->pool_status->seat_of_cpu[cpu]
                                                          : NO_SEAT;
}

void ring_offer(struct ring *ring, struct slot *slot, const struct offer *offer)
{
    const struct job_spec *spec = offer->spec;
    memcpy(&slot->spec, spec,
           offsetof(struct job_spec, ranges) + spec->range_count * sizeof *spec->ranges);
    if (spec->args_size)
        memcpy(slot->args, offer->args, spec->args_size);
    slot->helping = offer->helping;
    slot->expected_ns = (uint32_t)MIN(offer->expected_ns, UINT32_MAX);
    slot->offered_ns = offer->now;
    /* These stores are relaxed, since the exchange below publishes them with the rest. */
    atomic_store_explicit(&slot->stop, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->caller_seat, offer->caller_seat, memory_order_relaxed);
    atomic_store_explicit(&slot->waiter_seat, offer->waiter_seat, memory_order_relaxed);
    atomic_store_explicit(&slot->claims, offer->units_taken, memory_order_relaxed);

    const enum rank rank = (enum rank)spec->rank;
    const uint32_t listed = (uint32_t)SLOT_LISTED << rank, spent = SLOT_DONE | SLOT_WAITED;
    uint32_t state = atomic_load_explicit(&slot->state, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&slot->state, &state,
                                         (state & ~spent) | listed | SLOT_OFFERED))
        continue;
    if (state & listed)
        return; /* A withdrawn job's entry is still in the ring, and serves for this job too. */

    const uint32_t number = atomic_fetch_add(&ring->tails[rank], 1);
    atomic_store(&ring->channel->rings[rank].entries[number % CHANNEL_SLOTS],
                 ring_entry(number, (uint32_t)(slot - ring->channel->slots)));

    /*
     * Workers could not reach later entries until this one was written. The workers that were woken
     * for those entries may have gone back to sleep.
     */
    if (atomic_load(&ring->tails[rank]) != number + 1)
        ring_notify(ring, rank, NO_SEAT);
}

/* Sends a Doorbell. It ignores a daemon that is gone, since the job's waiter will notice that. */
static void ring_doorbell(struct ring *ring, enum rank rank, uint32_t seat)
{
    Wsd__Doorbell doorbell = WSD__DOORBELL__INIT;
    WIRE_SET(&doorbell, priority, priority_of(rank));
    if (seat != NO_SEAT)
        WIRE_SET(&doorbell, seat, seat);
    Wsd__Request *request = REQUEST(DOORBELL, doorbell, &doorbell);
    struct error ignored;
    int r;
    /* Nothing else would start the job, so the send is repeated while memory is short. */
    while ((r = connection_send(ring->connection, request, -1, &ignored)) == -ENOMEM ||
           r == -ENOBUFS)
        sched_yield();
}

static bool was_woken(const struct ring *ring, uint32_t seat, uint32_t state)
{
    return atomic_load_explicit(&ring->woken[seat], memory_order_relaxed) == state;
}

bool ring_wake(struct ring *ring, enum rank rank, uint32_t seat)
{
    if (seat >= MAX_SEATS)
        return false;
    const _Atomic uint32_t *shown = &ring->pool_status->seats[seat].state;
    const uint32_t state = atomic_load(shown);
    if ((state & ACTIVITY_MASK) != ACTIVITY_ASLEEP || was_woken(ring, seat, state))
        return false;
    if (futex_wake(&ring->channel->wake_words[seat]) <= 0 && atomic_load(shown) == state)
        ring_doorbell(ring, rank, seat);
    atomic_store_explicit(&ring->woken[seat], state, memory_order_relaxed);
    return true;
}

bool ring_wake_lender(struct ring *ring, enum rank rank, uint32_t seat)
{
    const enum rank served = ring_served_rank(ring, rank);
    if (!pool_status_is_lent_below(ring->pool_status, served, seat))
        return false;
    if (futex_wake(&ring->channel->wake_words[seat]) <= 0 && served == RANK_URGENT)
        ring_doorbell(ring, rank, NO_SEAT);
    return true;
}

static uint32_t find_sleeper(const struct pool_status *pool_status, uint32_t skipped,
                             uint32_t also_skipped)
{
    for (uint32_t first = 0, count = pool_status->seat_count; first < count; first += 64)
        for (uint64_t bits = atomic_load(&pool_status->sleepers[first / 64]); bits;
             bits &= bits - 1) {
            const uint32_t seat = first + (uint32_t)__builtin_ctzll(bits);
            if (seat != skipped && seat != also_skipped)
                return seat;
        }
    return NO_SEAT;
}

bool ring_will_look(const struct ring *ring, uint32_t seat)
{
    const uint32_t state = atomic_load(&ring->pool_status->seats[seat].state);
    return (state & ACTIVITY_MASK) == ACTIVITY_SEARCHING ||
           ((state & ACTIVITY_MASK) == ACTIVITY_ASLEEP && was_woken(ring, seat, state));
}

bool ring_is_asleep(const struct ring *ring, uint32_t seat)
{
    return (atomic_load(&ring->pool_status->seats[seat].state) & ACTIVITY_MASK) == ACTIVITY_ASLEEP;
}

/*
 * Whether some seat is about to check the ring. Like the scheduler, it tests only the few seats
 * below `sleeper`.
 */
static bool has_searcher(const struct ring *ring, uint32_t sleeper, uint32_t skipped)
{
    const uint32_t count = ring->pool_status->seat_count;
    for (uint32_t i = 1, seat = sleeper; i < count && i <= SEATS_LOOKED_AT; i++) {
        seat = (seat ? seat : count) - 1;
        if (seat != skipped && ring_will_look(ring, seat))
            return true;
    }
    return false;
}

bool ring_is_watched(struct ring *ring, enum rank rank)
{
    _Atomic uint32_t *watched = &ring->channel->rings[rank].watched;
    if (atomic_load(watched) || atomic_exchange(watched, 1))
        return true;
    ring_doorbell(ring, rank, NO_SEAT);
    return false;
}

/* Workers deep in forks look for more deserving work only when the daemon asks them to. */
void ring_notify_monitor(struct ring *ring, enum rank rank)
{
    if (ring_served_rank(ring, rank) == RANK_URGENT &&
        atomic_load_explicit(&ring->pool_status->has_forks, memory_order_relaxed) &&
        find_sleeper(ring->pool_status, NO_SEAT, NO_SEAT) == NO_SEAT)
        ring_doorbell(ring, rank, NO_SEAT);
}

/* Returns a seat other than `skipped` that is lent to a lower rank, or NO_SEAT. */
static uint32_t find_lent_below(const struct ring *ring, enum rank rank, uint32_t skipped)
{
    for (uint32_t first = 0, count = ring->pool_status->seat_count; first < count; first += 64)
        for (uint64_t bits = pool_status_lent_below(ring->pool_status, rank, first); bits;
             bits &= bits - 1)
            if (first + (uint32_t)__builtin_ctzll(bits) != skipped)
                return first + (uint32_t)__builtin_ctzll(bits);
    return NO_SEAT;
}

void ring_notify(struct ring *ring, enum rank rank, uint32_t skipped)
{
    if (!ring_is_watched(ring, rank))
        return;
    uint32_t sleeper = find_sleeper(ring->pool_status, skipped, NO_SEAT);
    if (sleeper == NO_SEAT) {
        const uint32_t lent = find_lent_below(ring, ring_served_rank(ring, rank), skipped);
        if (lent == NO_SEAT)
            ring_notify_monitor(ring, rank);
        else if (!has_searcher(ring, lent, skipped))
            ring_wake_lender(ring, rank, lent);
        return;
    }
    /* Wake the lowest sleeper, but prefer another if that one would take this thread's CPU. */
    if (sleeper == ring_home_seat(ring) && !ring_will_look(ring, sleeper)) {
        const uint32_t other = find_sleeper(ring->pool_status, skipped, sleeper);
        sleeper = other == NO_SEAT ? sleeper : other;
    }
    if (!has_searcher(ring, sleeper, skipped))
        ring_wake(ring, rank, sleeper);
}

bool slot_withdraw(struct slot *slot)
{
    /* The load comes first, so as not to take the cache line from a worker about to write it. */
    return atomic_load(&slot->state) & SLOT_OFFERED &&
           atomic_fetch_and(&slot->state, ~(uint32_t)SLOT_OFFERED) & SLOT_OFFERED;
}

bool slot_spin(const struct slot *slot, uint64_t ns)
{
    const uint64_t start = now_ns();
    while (!slot_is_done(slot))
        if (now_ns() - start >= ns)
            return false;
    return true;
}

int ring_await(struct ring *ring, struct slot *slot, uint64_t deadline_ns, struct error *error)
{
    int r = 0;
    while (r == 0 && !slot_is_done(slot)) {
        atomic_store_explicit(&slot->waiter_seat, ring_home_seat(ring), memory_order_relaxed);
        /* The worker sets SLOT_DONE in the same word, so one side always sees the other's bit. */
        const uint32_t state = atomic_fetch_or(&slot->state, SLOT_WAITED) | SLOT_WAITED;
        if (state & SLOT_DONE)
            break;
        const uint64_t check_ns = now_ns() + LIVENESS_INTERVAL_NS;
        r = futex_wait(&slot->state, state, MIN(deadline_ns, check_ns));
        if (r < 0 && connection_check(ring->connection, error) < 0)
            r = -ECONNRESET;
        else if (r == -ETIMEDOUT && check_ns < deadline_ns)
            r = 0;
    }
    return slot_is_done(slot) ? 0 : r;
}
