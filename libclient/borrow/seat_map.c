#include "libclient/borrow/seat_map.h"

#include <string.h>

#include "common/base/cgroup.h"

/* The affinity is the main thread's, since the program may have pinned its other threads. */
void seat_map_read_key(struct seat_map_key *key, const struct session *session)
{
    memset(key, 0, sizeof *key);
    if (!connection_has_ended(&session->connection))
        key->session = session->serial;
    if (session_has_open_ring(session))
        key->placement = session->ring.pool_status->placement + UINT64_C(1);
    sched_getaffinity(getpid(), sizeof key->allowed, key->allowed);
}

static void add_seat(struct seat_map *map, uint32_t pool_seat, int cpu)
{
    if (cpu >= 0)
        map->seat_of_cpu[cpu] = map->count;
    map->pool_seats[map->count] = pool_seat;
    map->places[map->count++].cpu = cpu;
}

/* Adds those of the pool's first `count` seats that the affinity allows. */
static void add_pools_seats(struct seat_map *map, const struct pool_status *status, uint32_t count)
{
    for (uint32_t seat = 0; seat < count; seat++) {
        const int cpu = status->seats[seat].cpu;
        if (cpu < 0 || CPU_ISSET_S((size_t)cpu, sizeof map->key.allowed, map->key.allowed))
            add_seat(map, seat, cpu);
    }
}

/* A process that may use all of the daemon's CPUs may use all of its seats, however many. */
struct seat_map *seat_map_new(struct session *session, uint32_t max_workers)
{
    struct seat_map *map = calloc(1, sizeof *map);
    if (!map)
        return NULL;
    seat_map_read_key(&map->key, session);
    memset(map->seat_of_cpu, 0xff, sizeof map->seat_of_cpu);
    const struct pool_status *status = map->key.placement ? session->ring.pool_status : NULL;
    const uint32_t cpus = (uint32_t)MAX(CPU_COUNT_S(sizeof map->key.allowed, map->key.allowed), 1);
    const uint32_t pools_cpus =
        status ? status->cpu_count : (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    const uint32_t most = MIN(map->key.session ? session_workers(session) : cpus, MAX_SEATS);
    const uint32_t quota = cgroup_cpu_quota("");
    map->limit = MIN(MIN(most, cpus < pools_cpus ? cpus : most),
                     MIN(quota, max_workers ? max_workers : most));
    map->pool_seats = calloc(most, sizeof *map->pool_seats);
    map->places = calloc(most, sizeof *map->places);
    const bool has_memory = map->pool_seats && map->places;

    if (has_memory && status)
        add_pools_seats(map, status, most);
    if (map->count) {
        map->session = session_ref(session);
        map->table = &session->ring.channel->loans;
        map->limit = MIN(map->limit, map->count);
        return map;
    }
    if (!has_memory || !(map->table = map_zeros(sizeof *map->table))) {
        seat_map_free(map);
        return NULL;
    }
    while (map->count < map->limit)
        add_seat(map, map->count, -1);
    return map;
}

void seat_map_free(struct seat_map *map)
{
    if (!map->session && map->table)
        munmap(map->table, sizeof *map->table);
    session_unref(map->session);
    free(map->pool_seats);
    free(map->places);
    free(map);
}
