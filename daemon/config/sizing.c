#include "daemon/config/sizing.h"

#include <hwloc/glibc-sched.h>

#include "common/base/cgroup.h"
#include "daemon/loop/log.h"
#include "daemon/workers/dispatch.h"
#include "proto/wire/paths.h"

static struct cpu_limits read_cpu_limits(void)
{
    struct cpu_limits cpu_limits = { .quota = cgroup_cpu_quota("") };
    sched_getaffinity(0, sizeof cpu_limits.cpus, cpu_limits.cpus);
    return cpu_limits;
}

bool sizing_is_outdated(const struct sizing *sizing)
{
    const struct cpu_limits now = read_cpu_limits();
    return memcmp(&now, &sizing->cpu_limits, sizeof now) != 0;
}

static int placement_for(struct sizing *sizing, hwloc_topology_t topology, hwloc_cpuset_t allowed,
                         const struct settings *settings, struct error *error)
{
    sizing->cpu_limits = read_cpu_limits();
    const bool is_real = hwloc_topology_is_thissystem(topology);
    if (is_real)
        hwloc_cpuset_from_glibc_sched_affinity(topology, allowed, sizing->cpu_limits.cpus,
                                               sizeof sizing->cpu_limits.cpus);
    else
        hwloc_bitmap_fill(allowed);

    struct placement *placement = &sizing->placement;
    placement_deinit(placement);
    const int r = placement_make(placement, topology, allowed, (uint32_t)sizing->cpu_limits.quota,
                                 settings, error);
    if (r == 0 && !is_real)
        placement_unpin(placement, "hwloc was given another machine's topology");
    else if (r == 0 && sizing->is_users && access(SYSTEM_SOCKET_PATH, F_OK) == 0)
        placement_unpin(
            placement,
            "the system has a pool too; to use it, join the group 'wsd' and stop this one");
    return r;
}

/*
 * Reads the topology and makes the placement. hwloc must not bind this thread to each CPU in turn,
 * because the kernel would then keep the daemon to its old CPUs if the cpuset grew.
 */
static int make_placement(struct sizing *sizing, const struct settings *settings,
                          struct error *error)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0)
        return fail_memory(error);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    const int r = allowed && hwloc_topology_load(topology) == 0
                      ? placement_for(sizing, topology, allowed, settings, error)
                      : fail_errno(error, "hwloc cannot read the machine's topology: %m");
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return r;
}

/*
 * Starts `count` workers, or fewer if the system refuses that many threads. It halves the count
 * each time, which leaves some threads for background tasks and spares.
 */
static int start_some(struct workers *workers, uint32_t count, const struct settings *settings,
                      struct error *error)
{
    struct scheduler_options options = { .seat_count = count,
                                         .stack_size = (size_t)settings->stack_mib << 20 };
    int r;
    while ((r = workers_start(workers, &options, error)) == -EAGAIN && options.seat_count > 1) {
        workers_stop(workers);
        options.seat_count /= 2;
    }
    return r;
}

int sizing_apply(struct sizing *sizing, struct workers *workers, const struct settings *settings,
                 struct error *error)
{
    struct placement *placement = &sizing->placement;
    struct pool *pool = workers->pool;
    int r = make_placement(sizing, settings, error);
    if (r == 0 && pool->seat_count)
        pool_resize(pool, placement->seat_count);
    else if (r == 0)
        r = start_some(workers, placement->seat_count, settings, error);
    if (r < 0)
        return r;

    if (pool->seat_count < placement->seat_count)
        log_warning("the system would not start %u threads, so serving with %u; raise its limit on "
                    "tasks or memory",
                    placement->seat_count, pool->seat_count);
    pool_set_spin(pool, (uint32_t)(settings->spin_us * MICROSECOND));
    if ((r = pool_place(pool, placement->places)) < 0)
        placement_unpin(placement, "the system refused (%s)", strerror(-r));
    if (placement->unpinned[0])
        log_info("workers are not pinned: %s", placement->unpinned);
    return 0;
}
