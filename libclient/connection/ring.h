/*
 * The client's end of its rings: offering jobs in slots, waking a worker only if none is about to
 * find the job, and waiting for the job's end. P1 to P4 are the steps in common/sched/README.md.
 */
#pragma once

#include "libclient/connection/connection.h"
#include "proto/shm/layout.h"

struct ring {
    struct connection *connection;
    const struct pool_status *pool_status;
    struct channel *channel; /* NULL if the client has only the socket. */
    /* For each rank, the number of the next entry. Any thread that offers a job adds to it. */
    _Atomic uint32_t tails[RANK_COUNT];
    /* Each seat's state when this client last woke it. Relaxed: a stale one costs a second wake. */
    _Atomic uint32_t *woken;
    /*
     * The free slots. They are a stack, so that a client with few jobs touches few pages. Under the
     * client's lock.
     */
    uint32_t free_count;
    uint16_t free_slots[CHANNEL_SLOTS];
};

/* Maps the two descriptors that came with the Welcome. Call ring_deinit() even on failure. */
int ring_init(struct ring *ring, struct connection *connection, struct error *error);
void ring_deinit(struct ring *ring);

/* These two need the client's lock. Taking gives NULL if no slot is free, or there is no ring. */
struct slot *ring_take_slot(struct ring *ring);
void ring_return_slot(struct ring *ring, struct slot *slot);

/* Returns the seat on this thread's CPU, or NO_SEAT. */
uint32_t ring_home_seat(const struct ring *ring);

/* The next seven functions say how the pool stands for this client, given its controls. */

static inline enum rank ring_served_rank(const struct ring *ring, enum rank rank)
{
    return MIN(atomic_load_explicit(&ring->channel->controls.ranks[rank], memory_order_relaxed),
               RANK_COUNT - 1);
}

/* A daemon that has died or is draining holds nobody back. */
static inline bool ring_is_paused(const struct ring *ring)
{
    return atomic_load_explicit(&ring->channel->controls.is_paused, memory_order_relaxed) &&
           pool_status_is_open(ring->pool_status);
}

/* Returns the most threads that the client may have at work, its own included; or UINT32_MAX. */
static inline uint32_t ring_max_seats(const struct ring *ring)
{
    const struct channel_controls *controls = &ring->channel->controls;
    const uint32_t own = atomic_load_explicit(&controls->max_seats, memory_order_relaxed);
    const uint32_t part = atomic_load_explicit(&controls->part_of_users, memory_order_relaxed);
    return MIN(own ? own : UINT32_MAX, part ? part : UINT32_MAX);
}

static inline bool ring_is_limited(const struct ring *ring)
{
    return ring_max_seats(ring) != UINT32_MAX;
}

/* A limit of one seat may have to be shared with others, so then the daemon must count the work. */
static inline bool ring_runs_only_on_seats(const struct ring *ring)
{
    return ring_max_seats(ring) == 1 || ring_is_paused(ring);
}

/* Whether the client's own threads should leave long jobs to the seats. */
static inline bool ring_is_crowded(const struct ring *ring, enum rank rank, uint64_t now)
{
    return pool_status_is_crowded(ring->pool_status, ring_served_rank(ring, rank), now) ||
           ring_runs_only_on_seats(ring);
}

static inline bool ring_is_outranked(const struct ring *ring, enum rank rank, uint64_t now)
{
    return pool_status_is_outranked(ring->pool_status, ring_served_rank(ring, rank), now);
}

struct offer {
    const struct job_spec *spec;
    const void *args;
    uint64_t expected_ns, now;
    uint32_t caller_seat; /* The seat to leave asleep, or NO_SEAT. */
    uint32_t waiter_seat; /* The seat on whose CPU the caller is about to sleep, or NO_SEAT. */
    uint32_t helping;     /* As in struct slot. */
    uint32_t units_taken; /* How many units a caller that helps has taken so far. */
};

/* Publishes a job in its slot (P1). Call ring_notify() after one offer, or after several. */
void ring_offer(struct ring *ring, struct slot *slot, const struct offer *offer);

/*
 * Makes sure that a worker will check the ring (P2 to P4). It neither wakes nor counts on the seat
 * `skipped`, so it does nothing if that is the only seat.
 */
void ring_notify(struct ring *ring, enum rank rank, uint32_t skipped);

/*
 * Wakes `seat` if it sleeps, and returns whether it did. A thread that skipped a seat must wake it
 * before sleeping itself.
 */
bool ring_wake(struct ring *ring, enum rank rank, uint32_t seat);

/* The next four functions are the parts of ring_notify(), for work that few seats can take. */

/* Whether workers look at the flow. If not, it sends a Doorbell, and the daemon wakes one. */
bool ring_is_watched(struct ring *ring, enum rank rank);
/* Whether the seat is searching, or this client has just woken it. */
bool ring_will_look(const struct ring *ring, uint32_t seat);
bool ring_is_asleep(const struct ring *ring, uint32_t seat);
/* Wakes the seat's lender if the seat is lent to a lower rank, and returns whether it did. */
bool ring_wake_lender(struct ring *ring, enum rank rank, uint32_t seat);
/* Has the daemon ask busy workers to make way, if the work is urgent and they would miss it. */
void ring_notify_monitor(struct ring *ring, enum rank rank);

/* Takes an offer back. Returns false if a worker has the job already. */
bool slot_withdraw(struct slot *slot);

/* Whether the job has ended. The load acquires its outcome, and what its callbacks wrote. */
static inline bool slot_is_done(const struct slot *slot)
{
    return atomic_load(&slot->state) & SLOT_DONE;
}

/* Spins for up to `ns`, and returns whether the job has ended. */
bool slot_spin(const struct slot *slot, uint64_t ns);

/* Sleeps until the job has ended. Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int ring_await(struct ring *ring, struct slot *slot, uint64_t deadline_ns, struct error *error);
