/* Regions, loops, sections and the constructs that order them. */
#include <limits.h>
#include <stdint.h>

#include "tests/wsrun/programs/cases.h"

#define COUNT 20011

static const int sizes[] = { 1, 2, 3, 7, 2 };
#define FOR_EACH_SIZE() for (size_t s = 0; s < 5 && (omp_set_num_threads(sizes[s]), true); s++)

static int visits[COUNT];

static void check_visits(void)
{
    for (int i = 0; i < COUNT; i++)
        NEED(visits[i] == 1);
    memset(visits, 0, sizeof visits);
}

CASE(a_team_has_the_size_that_was_asked_for)
{
    for (int round = 0; round < 300; round++) {
        const int size = 1 + round * 7 % 9;
        int seen[9] = { 0 };
#pragma omp parallel num_threads(size)
        seen[omp_get_thread_num()] += omp_get_num_threads();
        for (int i = 0; i < 9; i++)
            NEED(seen[i] == (i < size ? size : 0));
    }
}

CASE(a_barrier_holds_every_member)
{
    FOR_EACH_SIZE() {
        int phases[7] = { 0 };
#pragma omp parallel
        for (int phase = 1; phase <= 500; phase++) {
            phases[omp_get_thread_num()] = phase;
#pragma omp barrier
            for (int i = 0; i < omp_get_num_threads(); i++)
                NEED(phases[i] == phase);
#pragma omp barrier
        }
    }
}

/* Checks that a barrier holds every member of a team, and that the region's end does. */
static void check_arrivals(int size)
{
    atomic_int arrivals = 0;
#pragma omp parallel num_threads(size)
    {
        for (int phase = 1; phase <= 4; phase++) {
            arrivals++;
#pragma omp barrier
            NEED(arrivals == phase * size);
#pragma omp barrier
        }
        arrivals++;
    }
    NEED(arrivals == 5 * size);
}

/* These sizes fill blocks of 8 and of 64 exactly, or leave one member in the last. */
CASE(large_teams_of_changing_sizes_wait_for_every_member)
{
    static const int large_sizes[] = { 9, 65, 8, 64, 17, 73, 16, 9 };
    for (size_t i = 0; i < sizeof large_sizes / sizeof *large_sizes; i++)
        check_arrivals(large_sizes[i]);
}

CASE(every_schedule_runs_each_iteration_once)
{
    FOR_EACH_SIZE() {
        for (int form = 0; form < 16; form++) {
            omp_set_schedule((omp_sched_t)((1 + form % 4) | (form & 4 ? omp_sched_monotonic : 0)),
                             form & 8 ? 5 : 0);
#pragma omp parallel for schedule(runtime)
            for (int i = COUNT - 1; i >= 0; i--)
                visits[i]++;
            check_visits();
        }
    }
}

CASE(loops_may_reach_the_ends_of_their_types)
{
    volatile unsigned long long top = ULLONG_MAX;
    volatile long bottom = LONG_MIN;
    FOR_EACH_SIZE() {
#pragma omp parallel for schedule(dynamic, 4096)
        for (unsigned long long i = top - 3ULL * COUNT; i < top; i += 3)
            visits[(top - i) / 3 - 1]++;
        check_visits();
#pragma omp parallel for schedule(guided)
        for (long i = bottom + COUNT; i > bottom; i--)
            visits[i - bottom - 1]++;
        check_visits();
    }
}

/* The compiler's own code deals out the first loop, and the runtime the second. */
CASE(a_static_loop_gives_each_member_the_usual_indices)
{
    omp_set_schedule(omp_sched_static, 0);
    FOR_EACH_SIZE() {
#pragma omp parallel
        {
#pragma omp for schedule(static)
            for (int i = 0; i < COUNT; i++)
                visits[i] = omp_get_thread_num();
#pragma omp for schedule(runtime)
            for (int i = 0; i < COUNT; i++)
                NEED(visits[i] == omp_get_thread_num());
        }
    }
}

CASE(tiny_dynamic_chunks_keep_the_last_value)
{
    FOR_EACH_SIZE() {
        for (int round = 0; round < 20; round++) {
            int last = -1;
#pragma omp parallel for schedule(nonmonotonic : dynamic) lastprivate(last)
            for (int i = 0; i < COUNT; i++)
                visits[last = i]++;
            NEED(last == COUNT - 1);
            check_visits();
        }
    }
}

CASE(a_chunk_that_waits_holds_up_no_other)
{
    static atomic_int done;
#pragma omp parallel for schedule(nonmonotonic : dynamic) num_threads(2)
    for (int i = 0; i < COUNT; i++) {
        while (i == COUNT / 2 && done < COUNT - 1)
            continue;
        done++;
    }
    NEED(done == COUNT);
}

CASE(members_may_be_many_constructs_apart)
{
    FOR_EACH_SIZE() {
        long sum = 0, singles = 0;
#pragma omp parallel reduction(+ : sum, singles)
        for (int loop = 0; loop < 3000; loop++) {
#pragma omp for schedule(dynamic) nowait
            for (int i = 1; i <= 4; i++)
                sum += i;
#pragma omp single nowait
            singles++;
        }
        NEED(sum == 30000 && singles == 3000);
    }
}

CASE(ordered_regions_run_in_order)
{
    FOR_EACH_SIZE() {
        for (int form = 0; form < 6; form++) {
            int next = 0;
            omp_set_schedule((omp_sched_t)(1 + form % 3), form < 3 ? 1 : 4);
#pragma omp parallel for ordered schedule(runtime)
            for (int i = 0; i < 999; i++) {
                if (i % 3 == 0) {
#pragma omp ordered
                    NEED(i == 3 * next++);
                }
            }
            NEED(next == 333);
        }
    }
}

/* Each cell counts the paths to it, so the last is 38 choose 19. */
CASE(a_doacross_loop_keeps_its_dependences)
{
    FOR_EACH_SIZE() {
        for (int form = 0; form < 6; form++) {
            int64_t paths[21][21] = { [0][1] = 1 };
            omp_set_schedule((omp_sched_t)(1 + form % 3), form < 3 ? 0 : 2);
#pragma omp parallel for ordered(2) schedule(runtime)
            for (int i = 1; i <= 20; i++) {
                for (int k = 1; k <= 20; k++) {
#pragma omp ordered depend(sink : i - 1, k) depend(sink : i, k - 1)
                    paths[i][k] = paths[i - 1][k] + paths[i][k - 1];
#pragma omp ordered depend(source)
                }
            }
            NEED(paths[20][20] == 35345263800);
        }
    }
}

CASE(sections_and_copyprivate_run_once)
{
    FOR_EACH_SIZE() {
        int first = 0, second = 0, serial = 0;
#pragma omp parallel
        for (int round = 1; round <= 100; round++) {
            int value;
#pragma omp sections
            {
                first++;
#pragma omp section
                second++;
            }
#pragma omp single copyprivate(value)
            value = ++serial;
            NEED(value == round);
        }
        NEED(first == 100 && second == 100);
    }
}

CASE(a_scan_gives_every_prefix)
{
    FOR_EACH_SIZE() {
        int sum = 0;
#pragma omp parallel for reduction(inscan, + : sum)
        for (int i = 0; i < COUNT; i++) {
            sum += 2;
#pragma omp scan inclusive(sum)
            visits[i] = sum - 2 * i - 1;
        }
        check_visits();
    }
}

CASE(locks_exclude_even_across_a_barrier)
{
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
    long counts[3] = { 0 };
#pragma omp parallel num_threads(5)
    for (int round = 0; round < 400; round++) {
        const bool holds = round % 5 == omp_get_thread_num();
        if (holds)
            omp_set_lock(&lock);
#pragma omp barrier
        if (!holds)
            omp_set_lock(&lock);
        counts[0]++;
        omp_unset_lock(&lock);
        while (!omp_test_nest_lock(&nest))
            continue;
        NEED(omp_test_nest_lock(&nest) == 2);
        counts[1]++;
        omp_unset_nest_lock(&nest);
        omp_unset_nest_lock(&nest);
#pragma omp critical(third)
        counts[2]++;
#pragma omp barrier
    }
    NEED(counts[0] == 2000 && counts[1] == 2000 && counts[2] == 2000);
}

CASE(nested_regions_know_their_ancestors)
{
    omp_set_max_active_levels(2);
    for (int round = 0; round < 20; round++) {
        int seen[3][4] = { 0 };
#pragma omp parallel num_threads(3)
#pragma omp parallel num_threads(4)
#pragma omp parallel num_threads(5)
        {
            NEED(omp_get_level() == 3 && omp_get_active_level() == 2 && omp_get_num_threads() == 1);
            NEED(omp_get_team_size(1) == 3 && omp_get_team_size(4) == -1);
            seen[omp_get_ancestor_thread_num(1)][omp_get_ancestor_thread_num(2)]++;
        }
        for (int i = 0; i < 12; i++)
            NEED(seen[i / 4][i % 4] == 1);
    }
}

CASE(target_and_teams_run_on_the_host)
{
    int private[2] = { 1, 2 }, sum = 0;
#pragma omp target teams distribute parallel for num_teams(3) thread_limit(2) num_threads(4)      \
    reduction(+ : sum) map(tofrom : sum)
    for (int i = 0; i < 100; i++)
        sum += omp_get_num_threads() <= 2 ? i : COUNT;
#pragma omp target firstprivate(private)
    private[0] = 5;
    NEED(sum == 4950 && private[0] == 1 && omp_get_num_devices() == 0);
}

CASE(an_allocator_keeps_to_its_traits)
{
    omp_alloctrait_t traits[] = { { omp_atk_alignment, 4096 },
                                  { omp_atk_pool_size, 10000 },
                                  { omp_atk_fallback, omp_atv_null_fb } };
    const omp_allocator_handle_t pool = omp_init_allocator(omp_default_mem_space, 3, traits);
    char *first = omp_alloc(4000, pool);
    NEED(first && (uintptr_t)first % 4096 == 0 && !omp_alloc(7000, pool));
    omp_free(first, pool);
    NEED((first = omp_alloc(4000, pool)));
    omp_free(first, omp_null_allocator);
    omp_destroy_allocator(pool);
}

/* The test sets OMP_CANCELLATION. No member can pass the barrier, since one never comes. */
UNLISTED_CASE(cancellation)
{
    NEED(omp_get_cancellation());
    FOR_EACH_SIZE() {
        for (int round = 0; round < 50; round++) {
#pragma omp parallel
            {
#pragma omp for schedule(dynamic)
                for (long i = 0; i < LONG_MAX; i++) {
#pragma omp cancel for if (i == 100)
                }
#pragma omp cancel parallel if (omp_get_thread_num() == round % omp_get_num_threads())
#pragma omp barrier
                NEED(false);
            }
        }
    }
    for (int round = 0; round < 5; round++) {
#pragma omp parallel num_threads(20)
        {
            if (omp_get_thread_num() == 3 * round) {
                usleep(2000); /* The others then leave their arrivals behind. */
#pragma omp cancel parallel
            }
#pragma omp barrier
        }
        check_arrivals(20);
    }
}

UNLISTED_CASE(settings)
{
    omp_sched_t kind;
    int chunk, outer = 0;
    atomic_int all = 0;
    omp_get_schedule(&kind, &chunk);
#pragma omp parallel
    {
#pragma omp master
        outer = omp_get_num_threads();
#pragma omp parallel
        all++;
    }
    printf("outer %d, all %d, schedule %d,%d\n", outer, all, kind & ~omp_sched_monotonic, chunk);
}
