/*
 * Which seats this process may borrow, and from whom. The process numbers its own seats from 0, and
 * leaves out those on CPUs that its affinity forbids. A map never changes. The monitor makes a new
 * one when the daemon, its placement or the affinity has changed.
 */
#pragma once

#include <sched.h>

#include "common/sched/scheduler.h"
#include "libclient/connection/session.h"

/* All that a map depends on. Two of these may be compared with memcmp(). */
struct seat_map_key {
    uint64_t session;   /* The session's serial, or 0 if it has ended. */
    uint64_t placement; /* The pool status's plus 1, or 0 if the daemon does not lend. */
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
};

struct seat_map {
    struct seat_map_key key;
    struct session *session;  /* A reference; or NULL if no daemon lends these seats. */
    struct loan_table *table; /* In the session's channel, or else the map's own. */
    uint32_t count;
    uint32_t limit;                 /* The most seats to use at once, controls aside. */
    uint32_t *pool_seats;           /* Each seat's number in the daemon's pool. */
    struct seat_place *places;      /* Each seat's CPU. */
    uint32_t seat_of_cpu[MAX_CPUS]; /* NO_SEAT for a CPU that no seat is pinned to. */

    /* These are under the loans' lock. */
    uint32_t references;
    struct seat_map *older;
};

void seat_map_read_key(struct seat_map_key *key, const struct session *session);

/* Returns a map for the session as it is now, or NULL. `max_workers` is 0 or a limit to keep to. */
struct seat_map *seat_map_new(struct session *session, uint32_t max_workers);
void seat_map_free(struct seat_map *map);

static inline _Atomic uint32_t *seat_map_word(const struct seat_map *map, uint32_t seat)
{
    return &map->table->words[map->pool_seats[seat]];
}

/* Returns the seat on this thread's CPU, or NO_SEAT. */
static inline uint32_t seat_map_home(const struct seat_map *map)
{
    const size_t cpu = (size_t)sched_getcpu();
    return cpu < MAX_CPUS ? map->seat_of_cpu[cpu] : NO_SEAT;
}

/* Returns the ring to the daemon that lends the seats, or NULL. */
static inline const struct ring *seat_map_ring(const struct seat_map *map)
{
    return map->session ? &map->session->ring : NULL;
}

static inline bool seat_map_is_paused(const struct seat_map *map)
{
    return map->session && ring_is_paused(&map->session->ring);
}

/* Returns the daemon's pool status, or NULL. */
static inline const struct pool_status *seat_map_status(const struct seat_map *map)
{
    return map->session ? map->session->ring.pool_status : NULL;
}
