/*
 * The client's end of its submission ring: offering jobs in slots, waking a worker only if none
 * will look, and waiting. The step numbers are those of common/sched/README.md.
 */
#pragma once

#include "libclient/connection/connection.h"
#include "proto/shm/layout.h"

struct ring {
    struct connection *connection;
    const struct pool_status *pool_status;
    struct channel *channel; /* NULL if the client has only the socket. */
    /* For each rank, the number of the next entry. */
    _Atomic uint32_t tails[RANK_COUNT];
    /* Each seat's state when this client last woke it. Relaxed: a stale one costs a second wake. */
    _Atomic uint32_t *woken;
    /* A stack, so that a client with few jobs touches few pages. Under the client's lock. */
    uint32_t free_count;
    uint16_t free_slots[CHANNEL_SLOTS];
};

/* Maps the two descriptors that came with the Welcome. Call ring_deinit() even on failure. */
int ring_init(struct ring *ring, struct connection *connection, struct error *error);
void ring_deinit(struct ring *ring);

/* These need the client's lock. NULL: no slot is free, or there is no ring. */
struct slot *ring_take_slot(struct ring *ring);
void ring_return_slot(struct ring *ring, struct slot *slot);

/* The seat on this thread's CPU, or NO_SEAT. */
uint32_t ring_home_seat(const struct ring *ring);

struct offer {
    const struct job_spec *spec;
    const void *args;
    uint64_t expected_ns;
    uint32_t caller_seat; /* The seat to leave asleep, or NO_SEAT. */
    uint32_t waiter_seat; /* The seat on whose CPU the caller is about to sleep, or NO_SEAT. */
    uint32_t helping;     /* As in the slot. */
    uint32_t units_taken; /* By a caller that helps, so far. */
};

/* P1. Follow it, or the last of several, with ring_notify(). */
void ring_offer(struct ring *ring, struct slot *slot, const struct offer *offer);

/* P2 to P4: sees to it that a worker other than `skipped` will look, if there is one. */
void ring_notify(struct ring *ring, enum rank rank, uint32_t skipped);

/* Wakes `seat` if it sleeps. Whoever spares a seat must do this before it sleeps itself. */
void ring_wake(struct ring *ring, enum rank rank, uint32_t seat);

/* Takes an offer back, unless a worker has the job. */
bool slot_withdraw(struct slot *slot);

/* Acquires the outcome, and what the job's callbacks wrote. */
static inline bool slot_is_done(const struct slot *slot)
{
    return atomic_load(&slot->state) & SLOT_DONE;
}

/* Returns whether the job ended within `ns`. */
bool slot_spin(const struct slot *slot, uint64_t ns);

/* Sleeps until the job has ended. Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int ring_await(struct ring *ring, struct slot *slot, uint64_t deadline_ns, struct error *error);
