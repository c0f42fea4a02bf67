#include "daemon/workers/meter.h"

/* Less work than this cannot touch much memory. */
#define NOTABLE_WORK_NS (UINT64_C(1) << 23)

uint64_t meter_read(struct meter *meter, struct pool_job *job, uint64_t now)
{
    uint64_t since = atomic_load(&meter->until_ns);
    bool was_waiting;
    do {
        if (now <= since)
            return 0;
        /* This comes before the exchange, which fails if the worker has ended its wait since. */
        was_waiting = atomic_load(&meter->is_waiting);
    } while (!atomic_compare_exchange_weak(&meter->until_ns, &since, now));
    if (was_waiting)
        return 0;

    struct pool *pool = job->pool;
    struct pool_seat *seat = &pool->seats[atomic_load_explicit(&meter->seat, memory_order_relaxed)];
    const uint64_t before =
        atomic_fetch_add_explicit(&seat->cpu_ns, now - since, memory_order_relaxed);
    if (before / NOTABLE_WORK_NS != (before + now - since) / NOTABLE_WORK_NS &&
        !atomic_exchange(&pool->has_worked, true))
        ticker_keep_running(&pool->monitor_ticker);
    if (trace_is_on(&seat->trace))
        trace_add(&seat->trace, &job->account->identity, pool_job_owner(job)->number,
                  job->base.owner->routine->entry.name, since, now);
    return now - since;
}

void meter_charge_time(void *context, uint64_t ns)
{
    struct pool_job *job = context;
    flow_count(job->flow, COUNT_CPU_NS, ns);
    atomic_fetch_add_explicit(&job->cpu_ns, ns, memory_order_relaxed);
    if (pool_job_owner(job) != job)
        atomic_fetch_add_explicit(&pool_job_owner(job)->cpu_ns, ns, memory_order_relaxed);
    /*
     * A long stretch began while the flow had the pool alone. It owes nobody for that, so it is
     * cut.
     */
    if (pool_is_shared(job->pool))
        shares_charge(&job->pool->shares, job->flow, MIN(ns, 2 * MONITOR_NS));
}
