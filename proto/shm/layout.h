/*
 * The memory that libwsclient shares with the daemon: one board for the whole pool, which clients
 * can only read, and one channel per client. docs/architecture.md has the handshakes.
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
#include "proto/module/job_spec.h"

#define LAYOUT_VERSION 2

#define CHANNEL_SLOTS    1024
#define SLOT_ARGS_SIZE   512
#define SLOT_RESULT_SIZE 512
#define MAX_SEATS        4096
#define NO_SEAT          UINT32_MAX

/* How long one count of the competing clients stays good. */
#define CROWD_HOLD_NS (10 * MILLISECOND)

/* The low bits of pool_status_seat.state. The rest count its changes. */
enum seat_activity {
    ACTIVITY_BUSY,
    ACTIVITY_SEARCHING,
    ACTIVITY_ASLEEP,
    ACTIVITY_MASK = 3,
};

struct seat_status {
    /* Written by the seat's worker. */
    alignas(CACHE_LINE) _Atomic uint32_t state;
};

struct pool_status {
    /* By the control thread. The count is raised before the new seats can sleep. */
    _Atomic uint32_t seat_count;
    _Atomic uint32_t spin_ns;
    /* See pool_status_is_open(). By the control thread; and by the kernel, as a robust futex of
     * its. */
    _Atomic uint32_t control_tid;
    /* Whether callbacks are running that give way only when told. A hint, by the same; relaxed. */
    _Atomic uint32_t has_forks;
    /* Until when as many flows of this rank or above are busy as seats. A hint; relaxed. */
    _Atomic uint64_t crowded_until[RANK_COUNT];
    _Atomic uint64_t outranked_until[RANK_COUNT]; /* The same for any flow of a higher rank. */
    /* A bit for each seat whose state is ACTIVITY_ASLEEP, changed just after that. By its worker.
     */
    alignas(CACHE_LINE) _Atomic uint64_t sleepers[MAX_SEATS / 64];
    /* For each CPU number, the seat that runs there or NO_SEAT. A hint, by the control thread. */
    alignas(CACHE_LINE) _Atomic uint32_t seat_of_cpu[8192];
    struct seat_status seats[MAX_SEATS];
};

/*
 * False once the daemon has died, or while it is about to stop. It runs every job that was offered
 * before a look that gave true, unless it dies.
 */
static inline bool pool_status_is_open(const struct pool_status *status)
{
    return atomic_load(&status->control_tid) & FUTEX_TID_MASK;
}

static inline bool pool_status_is_orphaned(const struct pool_status *status)
{
    return atomic_load(&status->control_tid) & FUTEX_OWNER_DIED;
}

static inline bool pool_status_is_asleep(const struct pool_status *status)
{
    const uint32_t count = status->seat_count;
    uint32_t asleep = 0;
    for (uint32_t word = 0; word * 64 < count; word++)
        asleep += (uint32_t)__builtin_popcountll(atomic_load(&status->sleepers[word]));
    return asleep >= count;
}

/* Unsigned, so that a clock from another time namespace reads as false. */
static inline bool pool_status_holds(const _Atomic uint64_t *until, uint64_t now)
{
    return atomic_load_explicit(until, memory_order_relaxed) - now <= 2 * CROWD_HOLD_NS;
}

static inline bool pool_status_is_crowded(const struct pool_status *status, enum rank rank,
                                          uint64_t now)
{
    return pool_status_holds(&status->crowded_until[rank], now);
}

static inline bool pool_status_is_outranked(const struct pool_status *status, enum rank rank,
                                            uint64_t now)
{
    return pool_status_holds(&status->outranked_until[rank], now);
}

/*
 * Bits of slot.state. A slot has an entry in a ring exactly while it is LISTED there, so no ring
 * can overflow, and a job that is withdrawn leaves an entry that the slot's next job can use.
 */
enum slot_state {
    SLOT_OFFERED = 1, /* Set by the client. Whoever clears it, client or worker, has the job. */
    SLOT_DONE = 2,    /* Set by the worker that ends an adopted job, as its last touch. */
    SLOT_WAITED = 4,  /* Set by a client thread before it sleeps on the state. */
    /* Shifted by the rank. Set by the client with an entry; cleared by the worker that reads it. */
    SLOT_LISTED = 8,
};

struct slot {
    alignas(CACHE_LINE) _Atomic uint32_t state;
    /* The outcome: by the daemon, before SLOT_DONE. */
    int32_t status;
    uint64_t cpu_ns;
    /* What a helping caller and the pool have each taken; see span.h. */
    _Atomic uint64_t claims;
    /* The seat whose CPU a waiter is asleep on. A hint, by the client; relaxed. */
    _Atomic uint32_t waiter_seat;

    /* The seat whose CPU the caller is running on, or NO_SEAT. A hint, by the client; relaxed. */
    alignas(CACHE_LINE) _Atomic uint32_t caller_seat;
    /* Set by either side when a chunk fails. It carries no data, so it is relaxed. */
    _Atomic uint32_t stop;
    /* The job: by the client, before SLOT_OFFERED. */
    uint32_t helping;     /* 0, or the caller claims chunks too, of a span for this many workers. */
    uint32_t expected_ns; /* What the whole loop should cost, or 0 if unknown. A hint. */
    struct job_spec spec;
    union {
        alignas(16) uint8_t args[SLOT_ARGS_SIZE];
        uint8_t result[SLOT_RESULT_SIZE]; /* By the daemon, if the status is 0. */
        struct error error;               /* By the daemon, if it is not. */
    };
};

/* The jobs of one priority. */
struct channel_ring {
    /* Whether workers poll it. Cleared by the daemon; set by a client that then rings. */
    alignas(CACHE_LINE) _Atomic uint32_t watched;

    /* By the client, for the daemon's count of busy clients and its statistics; relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t last_call_ns;
    _Atomic uint64_t calls; /* Blocking calls under way. */
    _Atomic uint64_t caller_jobs;
    _Atomic uint64_t caller_cpu_ns;

    /* By the client. Entry number n is at n % CHANNEL_SLOTS. */
    alignas(CACHE_LINE) _Atomic uint64_t entries[CHANNEL_SLOTS];
};

struct channel {
    /* Futexes, one per seat, that nobody need write. A wake here may end the seat's sleep. */
    _Atomic uint32_t wake_words[MAX_SEATS];
    struct channel_ring rings[RANK_COUNT];
    struct slot slots[CHANNEL_SLOTS];
};

/* An entry carries its own number, so a reader needs no other word to know that it is new. */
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
