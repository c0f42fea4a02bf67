#include "daemon/config/placement.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/util.h"

/* So that a large cache leaves room in the list for the node. */
#define NEAR_PER_LEVEL 4

struct candidate {
    hwloc_obj_t cpu;
    unsigned sibling; /* How many allowed threads of its core come before it. */
    int kind;         /* Higher is faster. */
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
 * Adds seats that are in `outer` and not in `inner`, from the next on. Returns how many there are.
 */
static uint32_t add_near(struct plan *plan, uint32_t seat, hwloc_obj_t inner, hwloc_obj_t outer)
{
    struct seat_place *place = &plan->places[seat];
    uint32_t found = 0;
    for (uint32_t step = 1; step < plan->seat_count; step++) {
        const uint32_t other = (seat + step) % plan->seat_count;
        const unsigned cpu = (unsigned)plan->places[other].cpu;
        if (hwloc_bitmap_isset(outer->cpuset, cpu) && !hwloc_bitmap_isset(inner->cpuset, cpu) &&
            ++found <= NEAR_PER_LEVEL && place->near_count < SCHEDULER_MAX_NEAR)
            place->near[place->near_count++] = other;
    }
    return found;
}

/* Outwards through core, caches, node and package. What all seats share makes none nearer. */
static void find_near(struct plan *plan, uint32_t seat, hwloc_obj_t cpu)
{
    struct seat_place *place = &plan->places[seat];
    uint32_t unseen = plan->seat_count - 1;
    for (hwloc_obj_t inner = cpu; unseen && inner->parent; inner = inner->parent) {
        const uint32_t before = place->near_count;
        if (inner->parent->arity > 1 && !(unseen -= add_near(plan, seat, inner, inner->parent)))
            place->near_count = before;
    }
}

int plan_make(struct plan *plan, hwloc_topology_t topology, hwloc_const_cpuset_t allowed,
              uint32_t quota, const struct settings *settings, struct error *error)
{
    *plan = (struct plan){ .places = calloc(SCHEDULER_MAX_SEATS, sizeof *plan->places) };
    const int most = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    CLEANUP(freep) struct candidate *candidates = calloc((size_t)MAX(most, 1), sizeof *candidates);
    if (!plan->places || !candidates)
        return fail_memory(error);
    const uint32_t cpus = list_candidates(topology, allowed, settings->smt, candidates);
    if (!cpus)
        return fail(error, -ENODEV, "hwloc knows none of the allowed CPUs; is $HWLOC_* set?");
    plan->seat_count = settings->workers ? (uint32_t)settings->workers
                                         : MIN(MIN(cpus, quota), SCHEDULER_MAX_SEATS);

    if (!settings->pin)
        plan_unpin(plan, "the setting 'pin' is off");
    else if (plan->seat_count > cpus)
        plan_unpin(plan, "there are %u of them for %u CPUs", plan->seat_count, cpus);
    else if (quota < cpus) /* Every group with such a quota would choose the same CPUs. */
        plan_unpin(plan, "the CPU quota is for %u of the %u CPUs", quota, cpus);
    else if (plan->seat_count < cpus) /* So would every pool of that size. */
        plan_unpin(plan,
                   "there are %u of them for %u CPUs; to pin them, allow the daemon only as many",
                   plan->seat_count, cpus);
    for (uint32_t seat = 0; !plan->unpinned[0] && seat < plan->seat_count; seat++)
        plan->places[seat].cpu = (int)candidates[seat].cpu->os_index;
    for (uint32_t seat = 0; !plan->unpinned[0] && seat < plan->seat_count; seat++)
        find_near(plan, seat, candidates[seat].cpu);
    return 0;
}

void plan_deinit(struct plan *plan)
{
    free(plan->places);
    plan->places = NULL;
}

void plan_unpin(struct plan *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(plan->unpinned, sizeof plan->unpinned, format, arguments);
    va_end(arguments);
    for (uint32_t seat = 0; seat < plan->seat_count; seat++)
        plan->places[seat].cpu = -1;
}
