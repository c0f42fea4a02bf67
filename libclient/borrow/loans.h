/*
 * The client's end of its loan table: asking for seats, waiting for them and giving them back. A
 * loan belongs to a seat, and so to whichever thread holds that seat in the client's scheduler.
 * docs/loans.md has the argument, and numbers the steps. Seats have the numbers of the seat map.
 */
#pragma once

#include "libclient/borrow/seat_map.h"

struct loan_seat {
    /* The seat's word as it was granted, or 0. The seat's holder reads it without the lock. */
    _Atomic uint32_t granted;
    bool is_interrupted;
    bool owes_wake_up; /* Whether the lender has yet to be told that its seat is back. */
};

struct loans {
    /* These change under the lock. Step A1 reads them without it. */
    _Atomic(struct seat_map *) map;
    _Atomic uint32_t limit, held, asked[RANK_COUNT];
    _Atomic bool has_skipped; /* Whether the table names a seat that is not to be lent. */

    /* How many of the program's threads are working on jobs without a loan. Each adds itself. */
    alignas(CACHE_LINE) _Atomic uint32_t callers;

    /* Guards the fields below and all changes to the table. Taken before a connection's lock. */
    alignas(CACHE_LINE) pthread_mutex_t lock;
    bool is_unanswered; /* Whether the daemon has stopped answering. */
    bool is_monitored;  /* Whether the monitor makes rounds. */
    uint64_t asks, grants;
    struct loan_seat seats[MAX_SEATS];
};

/* Ends every loan and request, and frees the maps. No other thread may be using the loans. */
void loans_deinit(struct loans *loans);

/*
 * Ends every loan and request, and goes on with `map`, which it takes. Follow with a look for work,
 * since that may have counted on them.
 */
void loans_switch(struct loans *loans, struct seat_map *map);

/*
 * Takes on the limit that the daemon imposes now, and ends the loans beyond it. Returns whether the
 * limit has changed. If so, follow with a look for work.
 */
bool loans_update_limit(struct loans *loans);

/* Replaces the reference in *held, which may be NULL, with one to the current map. */
void loans_refresh(struct loans *loans, struct seat_map **held);

static inline struct seat_map *loans_map(struct loans *loans, struct seat_map **held)
{
    if (*held != atomic_load(&loans->map))
        loans_refresh(loans, held);
    return *held;
}

/* Whether the seat has a loan that has not been recalled. */
static inline bool loans_has(const struct loans *loans, const struct seat_map *map, uint32_t seat)
{
    const uint32_t granted = atomic_load(&loans->seats[seat].granted);
    return granted && seat < map->count && atomic_load(seat_map_word(map, seat)) == granted;
}

/* Whether one more thread may work without going over the limit. */
static inline bool loans_have_room(const struct loans *loans)
{
    return atomic_load(&loans->held) + atomic_load(&loans->callers) < atomic_load(&loans->limit);
}

/* Steps A1 to A3. `skipped` is a seat not to borrow, or NO_SEAT. */
void loans_ask(struct loans *loans, enum rank rank, uint32_t skipped);

/* Names the CPU whose seat is not to be lent while there is a caller; or none, given -1. */
void loans_skip_cpu(struct loans *loans, int cpu);

/* Lets the daemon lend any seat, because the caller that one was skipped for will sleep. */
void loans_stop_skipping(struct loans *loans);

/* The seat's holder calls these two in turn. The first is R1, and the second R3 and then G4. */
void loans_give_back(struct loans *loans, uint32_t seat);
void loans_await(struct loans *loans, uint32_t seat);

/* Makes the seat's present or next loans_await() return. */
void loans_interrupt(struct loans *loans, uint32_t seat);

/* Ends the seat's loan from any thread. Its holder notices as it would a recall. */
void loans_end(struct loans *loans, uint32_t seat);

/* Wakes the monitor, which sleeps on the table's alarm. */
void loans_wake_monitor(struct loans *loans);

/* What the monitor learns of the loans in a round. */
struct loans_report {
    bool is_asking;
    bool holds_own;        /* Whether it holds a loan that no daemon has granted. */
    uint64_t asks, grants; /* How many there have ever been. */
};

/*
 * Does the monitor's part: records whether the daemon answers, repeats A3 for the pending requests,
 * and frees the maps that are no longer used.
 */
struct loans_report loans_review(struct loans *loans, bool is_unanswered);

/* Has the next request wake the monitor. Returns false if there has been one since `asks`. */
bool loans_end_monitoring(struct loans *loans, uint64_t asks);
