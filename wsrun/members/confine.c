#include "wsrun/members/confine.h"

#define SET_SIZE (MAX_CPUS / CHAR_BIT)

static void add_cpu(struct member_group *group, int cpu, uint32_t limit)
{
    if (cpu >= 0 && (uint32_t)CPU_COUNT_S(SET_SIZE, group->confined_cpus) < limit &&
        CPU_ISSET_S((size_t)cpu, SET_SIZE, group->free_cpus))
        CPU_SET_S((size_t)cpu, SET_SIZE, group->confined_cpus);
}

/* Changes the affinity of each home whose affinity is `from`. It bypasses interpose.c. */
static void move_homes(struct member_group *group, const cpu_set_t *from, const cpu_set_t *to)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    list_for_each(struct member, member, &group->members, link)
        if (sched_getaffinity(member->home.tid, SET_SIZE, cpus) == 0 &&
            CPU_EQUAL_S(SET_SIZE, cpus, from))
            syscall(SYS_sched_setaffinity, member->home.tid, SET_SIZE, to);
}

/* The first member's CPU is chosen first, and then the pool's, and then any. */
void confine_homes(struct member_group *group, const struct seat_map *map)
{
    const uint32_t limit = atomic_load_explicit(&group->pool->limit, memory_order_relaxed);
    if (atomic_load(&group->is_confined) ||
        sched_getaffinity(group->first.home.tid, SET_SIZE, group->free_cpus) < 0 ||
        (uint32_t)CPU_COUNT_S(SET_SIZE, group->free_cpus) <= limit)
        return;
    CPU_ZERO_S(SET_SIZE, group->confined_cpus);
    const int first = MAX(atomic_load_explicit(&group->cpu, memory_order_relaxed), 0);
    add_cpu(group, first, limit);
    for (int i = 0; i < 2 * MAX_CPUS; i++) {
        const int cpu = (first + i) % MAX_CPUS;
        if (i >= MAX_CPUS || map->seat_of_cpu[cpu] != NO_SEAT)
            add_cpu(group, CPU_ISSET_S((size_t)cpu, SET_SIZE, group->free_cpus) ? cpu : -1, limit);
    }
    /* The first member clears `region` and then reads this, so one of the two lifts it. */
    atomic_store(&group->is_confined, true);
    if (atomic_load(&group->region))
        move_homes(group, group->free_cpus, group->confined_cpus);
    else
        atomic_store(&group->is_confined, false);
}

void confine_lift(struct member_group *group)
{
    if (!atomic_load(&group->is_confined))
        return;
    KEEP_ERRNO;
    HOLD_LOCK(&group->pool->lock);
    if (atomic_exchange(&group->is_confined, false))
        move_homes(group, group->confined_cpus, group->free_cpus);
}
