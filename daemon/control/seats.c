#include "daemon/control/seats.h"

#include <sched.h>
#include <string.h>

#include "daemon/control/log.h"

#define MAX_CPUS 8192

/* Halving leaves threads over for errands and spares. */
static int start_some(struct pool *pool, struct scheduler_options options, struct error *error)
{
    const uint32_t wanted = options.seat_count;
    int r;
    while ((r = pool_init(pool, &options, error)) == -EAGAIN && options.seat_count > 1) {
        pool_deinit(pool);
        options.seat_count /= 2;
    }
    if (r == 0 && options.seat_count < wanted)
        log_line("the system would not start %u threads, so serving with %u; raise its limit on "
                 "tasks or memory",
                 wanted, options.seat_count);
    return r;
}

int seats_start(struct pool *pool, const struct settings *settings, struct error *error)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) < 0)
        return fail_errno(error, "cannot learn the allowed CPUs: %m");
    int cpus[SCHEDULER_MAX_SEATS];
    uint32_t cpu_count = 0;
    for (int cpu = 0; cpu < MAX_CPUS && cpu_count < SCHEDULER_MAX_SEATS; cpu++)
        if (CPU_ISSET_S((size_t)cpu, sizeof allowed, allowed))
            cpus[cpu_count++] = cpu;

    const struct scheduler_options options = {
        .seat_count = settings->workers ? (uint32_t)settings->workers : cpu_count,
        .spin_ns = (uint32_t)(settings->spin_us * MICROSECOND),
        .stack_size = (size_t)settings->stack_mib << 20,
    };
    int r = start_some(pool, options, error);
    if (r < 0)
        return r;
    const uint32_t count = pool->seat_count;
    if (count > cpu_count)
        log_line("workers are not pinned: there are %u of them for %u CPUs", count, cpu_count);
    else if ((r = pool_pin(pool, cpus)) < 0)
        log_line("workers are not pinned: the system refused (%s)", strerror(-r));
    return 0;
}

void seats_allow_all_cpus(void)
{
    cpu_set_t all[MAX_CPUS / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
}
