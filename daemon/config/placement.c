#include "daemon/config/placement.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/util.h"

/*
 * The most near seats that one level of the topology may add. Otherwise the seats that share a
 * large cache would fill the list, and leave no room for the rest of the NUMA node.
 */
#define NEAR_PER_LEVEL 4

struct candidate {
    hwloc_obj_t cpu;
    unsigned sibling; /* How many allowed threads of its core come before it. */
    int kind;         /* hwloc's kind of CPU. A higher kind is faster. */
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->sibling != b->sibling)
        return a->sibling < b->sibling ? -1 : 1;
    if (a->kind != b->kind)
        return b->kind - a->kind;
    return a->cpu->logical_index < b->cpu->logical_index ? -1 : 1;
}

static uint32_t list_candidates(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, bool smt,
                                struct candidate *out)
{
    uint32_t count = 0;
    unsigned sibling = 0;
    hwloc_obj_t cpu = NULL, last_core = NULL;
    while ((cpu = hwloc_get_next_obj_inside_cpuset_by_type(topology, allowed, HWLOC_OBJ_PU, cpu))) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
        sibling = core && core == last_core ? sibling + 1 : 0;
        last_core = core;
        if (smt || sibling == 0)
            out[count++] =
                (struct candidate){ cpu, sibling,
                                    hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0) };
    }
    qsort(out, count, sizeof *out, compare_candidates);
    return count;
}

/*
 * Adds some of the seats that are in `outer` but not in `inner` to the near list of `seat`,
 * starting from the next seat. Returns how many such seats exist, including those not added.
 */
static uint32_t add_near(struct placement *placement, uint32_t seat, hwloc_obj_t inner,
                         hwloc_obj_t outer)
{
    struct seat_place *place = &placement->places[seat];
    uint32_t found = 0;
    for (uint32_t step = 1; step < placement->seat_count; step++) {
        const uint32_t other = (seat + step) % placement->seat_count;
        const unsigned cpu = (unsigned)placement->places[other].cpu;
        if (hwloc_bitmap_isset(outer->cpuset, cpu) && !hwloc_bitmap_isset(inner->cpuset, cpu) &&
            ++found <= NEAR_PER_LEVEL && place->near_count < SCHEDULER_MAX_NEAR)
            place->near[place->near_count++] = other;
    }
    return found;
}

/*
 * Fills a seat's near list, going outwards through its core, caches, node and package. A level that
 * all seats share adds none, since it makes no seat nearer than another.
 */
static void find_near(struct placement *placement, uint32_t seat, hwloc_obj_t cpu)
{
    struct seat_place *place = &placement->places[seat];
    uint32_t unseen = placement->seat_count - 1;
    for (hwloc_obj_t inner = cpu; unseen && inner->parent; inner = inner->parent) {
        const uint32_t before = place->near_count;
        if (inner->parent->arity > 1 &&
            !(unseen -= add_near(placement, seat, inner, inner->parent)))
            place->near_count = before;
    }
}

int placement_make(struct placement *placement, hwloc_topology_t topology,
                   hwloc_const_cpuset_t allowed, uint32_t quota, const struct settings *settings,
                   struct error *error)
{
    *placement =
        (struct placement){ .places = calloc(SCHEDULER_MAX_SEATS, sizeof *placement->places) };
    const int most = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    CLEANUP(freep) struct candidate *candidates = calloc((size_t)MAX(most, 1), sizeof *candidates);
    if (!placement->places || !candidates)
        return fail_memory(error);
    const uint32_t cpus = list_candidates(topology, allowed, settings->smt, candidates);
    if (!cpus)
        return fail(error, -ENODEV, "hwloc knows none of the allowed CPUs; is $HWLOC_* set?");
    placement->seat_count = settings->workers ? (uint32_t)settings->workers
                                              : MIN(MIN(cpus, quota), SCHEDULER_MAX_SEATS);

    if (!settings->pin)
        placement_unpin(placement, "the setting 'pin' is off");
    else if (placement->seat_count > cpus)
        placement_unpin(placement, "there are %u of them for %u CPUs", placement->seat_count, cpus);
    /* If they pinned, all cgroups with such a quota would choose the same CPUs. */
    else if (quota < cpus)
        placement_unpin(placement, "the CPU quota is for %u of the %u CPUs", quota, cpus);
    /* If they pinned, all pools of this size would choose the same CPUs. */
    else if (placement->seat_count < cpus)
        placement_unpin(
            placement,
            "there are %u of them for %u CPUs; to pin them, allow the daemon only as many",
            placement->seat_count, cpus);
    for (uint32_t seat = 0; !placement->unpinned[0] && seat < placement->seat_count; seat++)
        placement->places[seat].cpu = (int)candidates[seat].cpu->os_index;
    for (uint32_t seat = 0; !placement->unpinned[0] && seat < placement->seat_count; seat++)
        find_near(placement, seat, candidates[seat].cpu);
    return 0;
}

void placement_deinit(struct placement *placement)
{
    free(placement->places);
    placement->places = NULL;
}

void placement_unpin(struct placement *placement, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(placement->unpinned, sizeof placement->unpinned, format, arguments);
    va_end(arguments);
    for (uint32_t seat = 0; seat < placement->seat_count; seat++)
        placement->places[seat].cpu = -1;
}
