/*
 * The memory that libwsclient shares with the daemon: one pool status, which clients can only read,
 * and one channel for each client. docs/architecture.md describes how they are used.
 *
 * This layout is private. Change LAYOUT_VERSION with it, and a library and a daemon that differ
 * will use the socket. To the daemon, everything in a channel is input that can change at any time.
 *
 * Atomics here are sequentially consistent unless their field says otherwise.
 */
#pragma once

#include <assert.h>
#include <linux/futex.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "common/base/util.h"
#include "proto/shm/loan.h"

#define LAYOUT_VERSION 5

#define CHANNEL_SLOTS    1024
#define SLOT_ARGS_SIZE   512
#define SLOT_RESULT_SIZE 512

/* How long the findings of one load sample stay in force. */
#define CROWD_HOLD_NS (10 * MILLISECOND)

/* The longest that any thread spins while the pool is crowded. */
#define CROWDED_SPIN_NS (5 * MICROSECOND)

/* The low bits of seat_status.state. The higher bits count how often the state has changed. */
enum seat_activity {
    ACTIVITY_BUSY,
    ACTIVITY_SEARCHING,
    ACTIVITY_ASLEEP,
    ACTIVITY_MASK = 3,
};

struct seat_status {
    /* The seat's holder writes it. Clients read it in step P3 of common/sched/README.md. */
    alignas(CACHE_LINE) _Atomic uint32_t state;
    _Atomic int32_t cpu; /* Where the seat is pinned, or -1. See pool_status.placement. */
};

struct pool_status {
    /* The control thread writes these two. It raises the count before the new seats can sleep. */
    _Atomic uint32_t seat_count;
    _Atomic uint32_t spin_ns;
    /*
     * How often the seats have been placed, and how many CPUs the daemon may use. The control
     * thread raises `placement` after it has written the count and the seats' CPUs.
     */
    _Atomic uint32_t placement, cpu_count;
    /*
     * The control thread's id while the pool takes jobs, and otherwise 0. The control thread writes
     * it. It is a robust futex, so the kernel sets FUTEX_OWNER_DIED in it when that thread dies.
     */
    _Atomic uint32_t control_tid;
    /*
     * Whether the pool is shared, and is running callbacks that give way only when the monitor
     * asks. The monitor writes it. It is only a hint, so it is relaxed.
     */
    _Atomic uint32_t has_forks;
    /*
     * How many flows were busy or waiting for a loan at the last sample, for each seat. The
     * worker that samples the load writes it. It is only a hint, so it is relaxed.
     */
    _Atomic uint32_t flows_per_seat;
    /*
     * For each rank, the time until which the pool counts as crowded, and the time until which a
     * flow of a higher rank counts as busy. Crowded means that as many flows of that rank or above
     * are busy as there are seats. The worker that samples the load writes both. They are only
     * hints, so they are relaxed.
     */
    _Atomic uint64_t crowded_until[RANK_COUNT];
    _Atomic uint64_t outranked_until[RANK_COUNT];
    /*
     * The time until which the busy flows count as *uneven*. They are even if they all run members,
     * for one user and at one rank, so that the kernel shares the CPUs among them as the pool
     * would. It is written like the two above.
     */
    _Atomic uint64_t uneven_until;
    /*
     * A bit for each seat whose state is ACTIVITY_ASLEEP. The seat's holder changes it just after
     * the state. Clients read it in step P2.
     */
    alignas(CACHE_LINE) _Atomic uint64_t sleepers[MAX_SEATS / 64];
    /*
     * For each rank, a bit for each seat that is lent to a flow of a lower rank, so that waking its
     * lender gets the seat back sooner. The lender writes it. It is only a hint, so it is relaxed.
     */
    alignas(CACHE_LINE) _Atomic uint64_t lent_below[RANK_COUNT][MAX_SEATS / 64];
    /*
     * For each CPU number, the seat that runs there, or NO_SEAT. The control thread writes it. It
     * is only a hint, so it may be relaxed.
     */
    alignas(CACHE_LINE) _Atomic uint32_t seat_of_cpu[8192];
    struct seat_status seats[MAX_SEATS];
};

/*
 * Whether the pool takes jobs. It is false once the daemon has died, or while it is about to stop.
 * If this returns true after a job was offered, the daemon will run that job unless it dies.
 */
static inline bool pool_status_is_open(const struct pool_status *status)
{
    return atomic_load(&status->control_tid) & FUTEX_TID_MASK;
}

/* Whether the daemon died while the pool was open. */
static inline bool pool_status_is_orphaned(const struct pool_status *status)
{
    return atomic_load(&status->control_tid) & FUTEX_OWNER_DIED;
}

/* Whether every seat is asleep. */
static inline bool pool_status_is_asleep(const struct pool_status *status)
{
    const uint32_t count = status->seat_count;
    uint32_t asleep = 0;
    for (uint32_t word = 0; word * 64 < count; word++)
        asleep += (uint32_t)__builtin_popcountll(atomic_load(&status->sleepers[word]));
    return asleep >= count;
}

/*
 * Whether the time in *until is still to come. A time that is too far ahead counts as past, so that
 * a clock in another time namespace gives false.
 */
static inline bool pool_status_holds(const _Atomic uint64_t *until, uint64_t now)
{
    return atomic_load_explicit(until, memory_order_relaxed) - now <= 2 * CROWD_HOLD_NS;
}

static inline bool pool_status_is_crowded(const struct pool_status *status, enum rank rank,
                                          uint64_t now)
{
    return pool_status_holds(&status->crowded_until[rank], now);
}

/* Returns how long an idle thread should spin before it sleeps. */
static inline uint32_t pool_status_spin_ns(const struct pool_status *status, uint64_t now)
{
    const uint32_t spin_ns = status->spin_ns;
    return pool_status_is_crowded(status, RANK_BATCH, now) ? MIN(spin_ns, CROWDED_SPIN_NS)
                                                           : spin_ns;
}

static inline bool pool_status_is_outranked(const struct pool_status *status, enum rank rank,
                                            uint64_t now)
{
    return pool_status_holds(&status->outranked_until[rank], now);
}

/* Returns the word of `lent_below` that has the seat's bit. */
static inline uint64_t pool_status_lent_below(const struct pool_status *status, enum rank rank,
                                              uint32_t seat)
{
    return atomic_load_explicit(&status->lent_below[rank][seat / 64], memory_order_relaxed);
}

static inline bool pool_status_is_lent_below(const struct pool_status *status, enum rank rank,
                                             uint32_t seat)
{
    return pool_status_lent_below(status, rank, seat) >> seat % 64 & 1;
}

/*
 * Bits of slot.state. A slot has an entry in a ring exactly while its SLOT_LISTED bit for that ring
 * is set. So no ring can overflow, and a job that is withdrawn leaves an entry that the slot's next
 * job can use.
 */
enum slot_state {
    SLOT_OFFERED = 1, /* Set by the client. Whoever clears it, client or worker, has the job. */
    SLOT_DONE = 2,    /* Set by the daemon when the job is over, as its last write to the slot. */
    SLOT_WAITED = 4,  /* Set by a client thread before it sleeps on the state. */
    /*
     * This bit is shifted left by the rank. The client sets it when it adds an entry, and the
     * worker that takes the entry clears it.
     */
    SLOT_LISTED = 8,
};

struct slot {
    alignas(CACHE_LINE) _Atomic uint32_t state;
    /* The job's outcome. The daemon writes these before it sets SLOT_DONE. */
    int32_t status;
    uint64_t cpu_ns;
    uint64_t stray_address; /* Only if the status is not 0. See Completion in wsd.proto. */
    /* How many units a helping caller and the pool have claimed. Both add to it; see span.h. */
    _Atomic uint64_t claims;
    /*
     * The seat on whose CPU a waiter sleeps, or NO_SEAT. The client writes it. It is only a hint,
     * so it is relaxed.
     */
    _Atomic uint32_t waiter_seat;

    /*
     * The seat on whose CPU the caller is running, or NO_SEAT. The client writes it. It is only a
     * hint, so it is relaxed.
     */
    alignas(CACHE_LINE) _Atomic uint32_t caller_seat;
    /* Set by either side when a chunk fails. It carries no data, so it is relaxed. */
    _Atomic uint32_t stop;
    /*
     * The job, from here to `args`, which the client writes before it sets SLOT_OFFERED. If
     * `helping` is not 0, the caller claims chunks too, and has cut its span for that many workers.
     */
    uint32_t helping;
    uint32_t expected_ns; /* What the whole loop should cost, or 0 if unknown. A hint. */
    uint64_t offered_ns;  /* When the job was offered. Only for statistics. */
    struct job_spec spec;
    union {
        alignas(16) uint8_t args[SLOT_ARGS_SIZE];
        uint8_t result[SLOT_RESULT_SIZE]; /* The daemon writes this if the status is 0. */
        struct error error;               /* The daemon writes this if the status is not 0. */
    };
};

/* One client's ring of jobs of one rank. */
struct channel_ring {
    /*
     * Whether workers poll the ring. The daemon clears it; see flow_unwatch_ring(). A client that
     * finds it clear sets it, and sends a Doorbell.
     */
    alignas(CACHE_LINE) _Atomic uint32_t watched;
    /*
     * About how many seats the flow could keep busy at once, beside the other busy flows; or 0 if
     * it is idle or there are none. The worker that samples the load writes it. It is a hint, so it
     * is relaxed.
     */
    _Atomic uint32_t fair_seats;

    /*
     * The client writes these six, for the daemon's load sample and its statistics. They order
     * nothing, so they are relaxed.
     */
    alignas(CACHE_LINE) _Atomic uint64_t last_call_ns;
    /* How many blocking calls are under way, of modules' callbacks and of local ones. */
    _Atomic uint64_t calls, local_calls;
    _Atomic uint64_t caller_jobs;
    _Atomic uint64_t caller_cpu_ns;
    _Atomic uint32_t has_members; /* Whether the client is wsrun's runtime. */

    /* The client writes the entries, which is step P1. Entry number n is at n % CHANNEL_SLOTS. */
    alignas(CACHE_LINE) _Atomic uint64_t entries[CHANNEL_SLOTS];
};

/*
 * What the daemon imposes on one client. The daemon enforces it on the seats, and writes it here so
 * that the client's own threads keep to it too. It never reads it back. After a change to one of
 * the two limits it raises the loan table's alarm. The words order nothing, so they are relaxed.
 */
struct channel_controls {
    /* For each of the client's ranks, the rank at which the pool serves it. */
    alignas(CACHE_LINE) _Atomic uint32_t ranks[RANK_COUNT];
    _Atomic uint32_t is_paused;
    /* The most seats for the client, and its present part of its user's most. 0 is no limit. */
    _Atomic uint32_t max_seats, part_of_users;
};

struct channel {
    /*
     * A futex for each seat, whose value need never change. A sleeping worker may wait on its
     * seat's word, so that the client can wake it directly.
     */
    _Atomic uint32_t wake_words[MAX_SEATS];
    struct channel_controls controls;
    struct loan_table loans;
    struct channel_ring rings[RANK_COUNT];
    struct slot slots[CHANNEL_SLOTS];
};

/*
 * Returns a ring entry for the slot. An entry carries its own number, so a reader needs no other
 * word to know that it is new.
 */
static inline uint64_t ring_entry(uint32_t number, uint32_t slot)
{
    return (uint64_t)(number + 1) << 32 | slot;
}

static inline bool ring_entry_is(uint64_t entry, uint32_t number)
{
    return entry >> 32 == (uint32_t)(number + 1);
}

static inline uint32_t ring_entry_slot(uint64_t entry)
{
    return (uint32_t)entry % CHANNEL_SLOTS;
}

static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics must work between processes");
