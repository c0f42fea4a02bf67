#include "daemon/config/sizing.h"

#include <hwloc/glibc-sched.h>
#include <string.h>

#include "common/base/cgroup.h"
#include "daemon/loop/log.h"
#include "proto/wire/paths.h"

static struct allowance read_allowance(void)
{
    struct allowance allowance = { .quota = cgroup_cpu_quota("") };
    sched_getaffinity(0, sizeof allowance.cpus, allowance.cpus);
    return allowance;
}

bool seats_are_outdated(const struct seats *seats)
{
    const struct allowance now = read_allowance();
    return memcmp(&now, &seats->allowance, sizeof now) != 0;
}

static int plan_for(struct seats *seats, hwloc_topology_t topology, hwloc_cpuset_t allowed,
                    const struct settings *settings, struct error *error)
{
    seats->allowance = read_allowance();
    const bool is_real = hwloc_topology_is_thissystem(topology);
    if (is_real)
        hwloc_cpuset_from_glibc_sched_affinity(topology, allowed, seats->allowance.cpus,
                                               sizeof seats->allowance.cpus);
    else
        hwloc_bitmap_fill(allowed);

    struct plan *plan = &seats->plan;
    plan_deinit(plan);
    const int r =
        plan_make(plan, topology, allowed, (uint32_t)seats->allowance.quota, settings, error);
    if (r == 0 && !is_real)
        plan_unpin(plan, "hwloc was given another machine's topology");
    else if (r == 0 && seats->is_users && access(SYSTEM_SOCKET_PATH, F_OK) == 0)
        plan_unpin(plan,
                   "the system has a pool too; to use it, join the group 'wsd' and stop this one");
    return r;
}

/* hwloc must not try each CPU in turn: the kernel would then ignore a cpuset that grows. */
static int make_plan(struct seats *seats, const struct settings *settings, struct error *error)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0)
        return fail_memory(error);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    const int r = allowed && hwloc_topology_load(topology) == 0
                      ? plan_for(seats, topology, allowed, settings, error)
                      : fail_errno(error, "hwloc cannot read the machine's topology: %m");
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return r;
}

/* Halving leaves threads over for errands and spares. */
static int start_some(struct pool *pool, uint32_t count, const struct settings *settings,
                      struct error *error)
{
    struct scheduler_options options = { count, 0, (size_t)settings->stack_mib << 20 };
    int r;
    while ((r = pool_init(pool, &options, error)) == -EAGAIN && options.seat_count > 1) {
        pool_deinit(pool);
        options.seat_count /= 2;
    }
    return r;
}

int seats_arrange(struct seats *seats, struct pool *pool, const struct settings *settings,
                  struct error *error)
{
    struct plan *plan = &seats->plan;
    int r = make_plan(seats, settings, error);
    if (r == 0 && pool->seat_count)
        pool_resize(pool, plan->seat_count);
    else if (r == 0)
        r = start_some(pool, plan->seat_count, settings, error);
    if (r < 0)
        return r;

    if (pool->seat_count < plan->seat_count)
        log_warning("the system would not start %u threads, so serving with %u; raise its limit on "
                    "tasks or memory",
                    plan->seat_count, pool->seat_count);
    pool_set_spin(pool, (uint32_t)(settings->spin_us * MICROSECOND));
    if ((r = pool_place(pool, plan->places)) < 0)
        plan_unpin(plan, "the system refused (%s)", strerror(-r));
    if (plan->unpinned[0])
        log_info("workers are not pinned: %s", plan->unpinned);
    return 0;
}
