/* How many seats there are and where, on machines that this one is not. */
#include "common/base/cgroup.h"
#include "daemon/config/placement.h"
#include "tests/support/process.h"

#define NO_QUOTA UINT32_MAX

static void free_placement(void *placement)
{
    placement_deinit(placement);
    free(placement);
}

static void free_topology(void *topology)
{
    hwloc_topology_destroy(topology);
}

static hwloc_topology_t machine(const char *description)
{
    hwloc_topology_t topology;
    CHECK_EQ(hwloc_topology_init(&topology), 0);
    test_defer(free_topology, topology);
    CHECK_EQ(hwloc_topology_set_synthetic(topology, description), 0);
    CHECK_EQ(hwloc_topology_load(topology), 0);
    return topology;
}

static const struct placement *placement_on(hwloc_topology_t topology, const char *cpus,
                                            uint32_t quota, bool smt)
{
    struct placement *placement = calloc(1, sizeof *placement);
    CHECK(placement);
    test_defer(free_placement, placement);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(allowed, cpus);
    const int r =
        placement_make(placement, topology, allowed, quota,
                       &(struct settings){ .smt = smt, .pin = true }, &(struct error){ 0 });
    hwloc_bitmap_free(allowed);
    CHECK_EQ(r, 0);
    return placement;
}

static void check_cpus(const struct placement *placement, const char *expected)
{
    const char *list = "";
    for (uint32_t seat = 0; seat < placement->seat_count; seat++)
        list = test_format("%s %d", list, placement->places[seat].cpu);
    CHECK_HAS(test_format("[%s]", list + 1), test_format("[%s]", expected));
}

/* Limits are a number of microseconds in 100,000; or NULL for no file, or "max". */
static uint32_t quota_of(int version, const char *parent, const char *leaf)
{
    const char *folder = version == 2 ? "root/sys/fs/cgroup/a" : "root/sys/fs/cgroup/cpu/a";
    CHECK_SHELL(0, "rm -rf root && mkdir -p root/proc/self %s/b:c", folder);
    file_write("root/proc/self/cgroup",
               version == 2 ? "0::/a/b:c\n" : "3:cpuset:/\n2:cpuacct,cpu:/a/b:c\n0::/\n");
    for (int depth = 0; depth < 2; depth++, folder = test_format("%s/b:c", folder)) {
        const char *limit = depth ? leaf : parent;
        if (limit && version == 2) {
            file_write(test_format("%s/cpu.max", folder), test_format("%s 100000\n", limit));
        } else if (limit) {
            file_write(test_format("%s/cpu.cfs_quota_us", folder),
                       test_format("%s\n", strcmp(limit, "max") == 0 ? "-1" : limit));
            file_write(test_format("%s/cpu.cfs_period_us", folder), "100000\n");
        }
    }
    return cgroup_cpu_quota("root");
}

TEST(a_quota_limits_the_pool_and_unpins_it)
{
    const struct {
        const char *parent, *leaf, *cpus;
        uint32_t workers;
        bool pinned;
    } cases[] = {
        { NULL, NULL, "0-15", 16, true },      { "max", "max", "0-15", 16, true },
        { NULL, "150000", "0-15", 2, false },  { NULL, "50000", "0-15", 1, false },
        { "400000", "max", "0-15", 4, false }, { "400000", "800000", "0-15", 4, false },
        { NULL, "400000", "3,9", 2, true },
    };
    hwloc_topology_t topology = machine("core:16 pu:1");
    for (int version = 1; version <= 2; version++) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            const struct placement *placement = placement_on(
                topology, cases[i].cpus, quota_of(version, cases[i].parent, cases[i].leaf), true);
            CHECK_EQ(placement->seat_count, cases[i].workers);
            CHECK_EQ(placement->places[0].cpu >= 0, cases[i].pinned);
            CHECK_HAS(placement->unpinned, cases[i].pinned ? "" : "quota");
        }
    }
}

TEST(a_container_may_have_its_group_mounted_at_the_top)
{
    CHECK_SHELL(0, "mkdir -p proc/self sys/fs/cgroup");
    file_write("proc/self/cgroup", "0::/docker/1234\n");
    file_write("sys/fs/cgroup/cpu.max", "250000 100000\n");
    CHECK_EQ(cgroup_cpu_quota("."), 3);
    CHECK_EQ(cgroup_cpu_quota("nowhere"), NO_QUOTA);
    file_write("sys/fs/cgroup/memory.max", "1000000\n");
    CHECK_EQ(cgroup_memory_limit("."), 1000000);
}

TEST(every_core_comes_before_any_sibling)
{
    hwloc_topology_t adjacent = machine("core:8 pu:2");
    check_cpus(placement_on(adjacent, "0-15", NO_QUOTA, true),
               "0 2 4 6 8 10 12 14 1 3 5 7 9 11 13 15");
    check_cpus(placement_on(adjacent, "0-15", NO_QUOTA, false), "0 2 4 6 8 10 12 14");
    check_cpus(placement_on(adjacent, "1-4", NO_QUOTA, false), "1 2 4");
    hwloc_topology_t apart = machine("core:8 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)");
    check_cpus(placement_on(apart, "0-15", NO_QUOTA, true),
               "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15");
    check_cpus(placement_on(apart, "0-15", NO_QUOTA, false), "0 1 2 3 4 5 6 7");
}

TEST(all_allowed_cpus_are_used_however_odd)
{
    check_cpus(placement_on(machine("core:4 pu:1(indexes=0,5,64,2000)"), "5-", NO_QUOTA, true),
               "5 64 2000");
    CHECK_EQ(placement_on(machine("pack:4 core:160 pu:2"), "0-", NO_QUOTA, true)->seat_count, 1280);

    /* Two slow cores of one thread, and then two fast ones of two. */
    hwloc_topology_t mixed = machine("core:4 pu:2");
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    for (int kind = 0; kind < 2; kind++) {
        hwloc_bitmap_list_sscanf(set, kind ? "4-7" : "0-3");
        hwloc_cpukinds_register(mixed, set, kind, 0, NULL, 0);
    }
    hwloc_bitmap_free(set);
    check_cpus(placement_on(mixed, "0,2,4-7", NO_QUOTA, true), "4 6 0 2 5 7");
}

TEST(near_seats_are_the_sibling_then_the_cache_then_the_node)
{
    const struct placement *placement =
        placement_on(machine("pack:2 [numa] l3:2 core:2 pu:2"), "0-", NO_QUOTA, true);
    const struct seat_place *place = &placement->places[0];
    const int expected[] = { 1, 2, 3, 4, 6, 5, 7 };
    CHECK(place->cpu == 0 && place->near_count == COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        CHECK_EQ(placement->places[place->near[i]].cpu, expected[i]);
    CHECK_EQ(placement_on(machine("l3:1 core:8 pu:1"), "0-", NO_QUOTA, true)->places[0].near_count,
             0);
}
