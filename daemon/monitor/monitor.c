#include "daemon/monitor/monitor.h"

#include <sys/timerfd.h>

#include "common/runtime/follow_up.h"
#include "common/runtime/start.h"
#include "daemon/monitor/yield_request.h"

/* Per seat. With more strays, a user's flows no longer evict one another. */
#define EVICTED_PER_USER 4

/* For this long a cancelled job goes first, or its grace might run out as it waited for a turn. */
#define UNWINDING_NS (50 * MILLISECOND)

struct round {
    struct monitor *monitor;
    uint64_t now;
    const struct flow *running; /* Any one. */
    /* The most deserving of those that wait: with a paused thread, and with no seat. */
    const struct flow *paused, *seatless;
    bool has_jobs, has_forks, has_unresponsive, is_contended, needs_another_round;
};

/* A paused thread counts whatever its flow holds, since it may have a lock that this one wants. */
static bool is_in_the_way(const struct round *round, const struct flow *flow)
{
    const struct pool *pool = round->monitor->pool;
    const struct user *user = flow->account->user;
    const struct flow *seatless = round->seatless;
    if (queue_has_task(&flow->paused) ||
        (round->paused && shares_yields_to(&pool->shares, flow, round->paused)))
        return true;
    return seatless && shares_yields_to(&pool->shares, flow, seatless) &&
           (seatless->account->user != user ||
            atomic_load(&user->evicted) < EVICTED_PER_USER * pool->seat_count);
}

/* It is counted first, so that the worker who takes its seat does not start more of the same. */
static bool evict(struct worker_state *state)
{
    struct flow *flow = state->job->flow;
    atomic_fetch_add(&flow->evicted, 1);
    if (!scheduler_evict(state->worker)) {
        atomic_fetch_sub(&flow->evicted, 1);
        scheduler_notify(state->pool->scheduler);
        return false;
    }
    atomic_fetch_add(&flow->account->user->evicted, 1);
    account_ref(flow->account);
    atomic_store(&state->evicted_from, flow);
    return true;
}

/* These need the post's lock, and a job there. */

static bool is_unresponsive(const struct worker_state *state, uint64_t now)
{
    return yield_request_is_unanswered(state, now) && !atomic_load(&state->evicted_from);
}

static bool inspect(struct worker_state *state, void *context)
{
    struct round *round = context;
    struct monitor *monitor = round->monitor;
    struct flow *flow = state->job->flow;
    const struct routine *routine = state->job->routine;
    round->has_jobs = true;
    round->needs_another_round |= faulted_jobs_inspect(&monitor->faulted, state, round->now);
    if (!state->job)
        return false;
    if (state->cancelled_ns && round->now - state->cancelled_ns < UNWINDING_NS)
        flow->unwinding_ns = round->now;
    round->needs_another_round |= follow_ups_rescue(state);
    meter_charge(state, round->now);
    request_yield(state, round->now);
    const bool is_waiting = atomic_load(&state->is_waiting);
    const bool is_seated = worker_is_seated(state->worker);
    if (is_waiting || is_seated) /* It may have left just as it was evicted. */
        worker_state_end_eviction(state);
    if (is_waiting) {
        state->requested_ns =
            round->now; /* Or it would be evicted as soon as it had a seat again. */
        return false;
    }
    round->has_unresponsive |= is_unresponsive(state, round->now);
    /* A poke is only a hint, so one thread too many is poked until it stops. */
    round->needs_another_round |=
        !is_seated || scheduler_seat_has_surplus(monitor->pool->scheduler, state->seat);
    round->has_forks |= routine->kind != KIND_LOOP || routine->entry.nested;
    round->is_contended |= round->running && round->running != flow;
    round->running = flow;
    if (!atomic_load(&state->evicted_from))
        flow->seated_ns = round->now;
    if (monitor->view) /* Which moves the floors along, as the end of a slice would. */
        shares_is_outranked(&monitor->pool->shares, monitor->view, &monitor->cursor, flow,
                            RANK_BATCH);
    return false;
}

static bool evict_if_in_the_way(struct worker_state *state, void *context)
{
    const struct round *round = context;
    return is_unresponsive(state, round->now) && !atomic_load(&state->is_waiting) &&
           is_in_the_way(round, state->job->flow) && !yield_request_awaits_cpu(state) &&
           evict(state);
}

static void inspect_flow(struct flow *flow, struct round *round)
{
    const struct shares *shares = &round->monitor->pool->shares;
    start_none_that_failed(flow);
    const bool is_unwinding = flow->unwinding_ns == round->now;
    if (atomic_load_explicit(&flow->is_unwinding, memory_order_relaxed) != is_unwinding)
        atomic_store_explicit(&flow->is_unwinding, is_unwinding, memory_order_relaxed);
    if (!shares_is_runnable(shares, flow))
        return;
    round->is_contended |= round->running && round->running != flow;
    const struct flow **best = queue_has_task(&flow->paused)   ? &round->paused
                               : flow->seated_ns != round->now ? &round->seatless
                                                               : NULL;
    if (best && (!*best || shares_yields_to(shares, *best, flow)))
        *best = flow;
}

static struct round go_round(struct monitor *monitor)
{
    struct pool *pool = monitor->pool;
    struct round round = { .monitor = monitor, .now = now_ns() };
    watch_refresh(&pool->watch, &monitor->view);
    workers_visit(pool, inspect, &round);
    for (uint32_t i = 0; monitor->view && i < monitor->view->count; i++)
        inspect_flow(monitor->view->flows[i], &round);
    round.needs_another_round |= round.paused != NULL;
    /* One in a round: all who wait can share the seat that this frees. */
    round.needs_another_round |=
        round.has_unresponsive && workers_visit(pool, evict_if_in_the_way, &round);
    watch_release(&pool->watch, &monitor->view);
    round.needs_another_round |= faulted_jobs_clear(&monitor->faulted);
    return round;
}

static bool is_needed(const struct pool *pool, const struct round *round)
{
    return round->needs_another_round ||
           (pool_is_shared(pool) && (round->has_jobs || !pool_status_is_asleep(pool->status)));
}

void monitor_round(struct monitor *monitor)
{
    struct pool *pool = monitor->pool;
    if (read(pool->monitor_fd, &(uint64_t){ 0 }, sizeof(uint64_t)) < 0)
        return;
    struct round round = go_round(monitor);
    /* Whoever calls for it from now on starts the timer again. The second look is for the rest. */
    if (!is_needed(pool, &round)) {
        timerfd_settime(pool->monitor_fd, 0, &(struct itimerspec){ 0 }, NULL);
        atomic_store(&pool->is_monitored, false);
        round = go_round(monitor);
        if (is_needed(pool, &round))
            pool_call_monitor(pool);
    }
    atomic_store_explicit(&pool->is_contended, round.is_contended, memory_order_relaxed);
    const bool has_forks = round.has_forks && pool_is_shared(pool);
    if (atomic_load_explicit(&pool->status->has_forks, memory_order_relaxed) != has_forks)
        atomic_store_explicit(&pool->status->has_forks, has_forks, memory_order_relaxed);
}
