#include "daemon/monitor/monitor.h"

#include "common/runtime/follow_up.h"
#include "daemon/jobs/completion.h"
#include "daemon/pool/load_sample.h"
#include "daemon/workers/lending.h"
#include "daemon/workers/seat_limit.h"

/*
 * Once a user has this many evicted threads for each seat of the pool, no more are evicted for the
 * sake of that user's own seatless flows.
 */
#define EVICTED_PER_SEAT 4

/*
 * From this many on, the user's overdue loans are written off instead. A stopped client never
 * returns its loans, and their lenders must not use up the limits that the user's other clients
 * need.
 */
#define OVERDUE_PER_SEAT 2

/*
 * For this long after a job is cancelled, its flow gets seats before the user's other flows. The
 * job's callbacks could otherwise spend their grace period (--grace-ms) waiting for a turn.
 */
#define UNWINDING_NS (50 * MILLISECOND)

/* How long a limit lets a worker spin for a lock that a paused thread may hold. */
#define MOST_SPINNING_NS (100 * MILLISECOND)

/* What one round has found. */
struct round {
    struct monitor *monitor;
    struct pool *pool;
    uint64_t now;
    const struct flow *running; /* Any one of the flows that a worker is running. */
    /* The next in turn among the flows that have a paused thread, and among those with no seat. */
    const struct flow *paused, *seatless;
    bool has_jobs, has_unresponsive;
    bool has_forks; /* Whether a job that may fork is running. Clients read this in the status. */
    bool is_contended;  /* Whether more than one flow is running or wants to. */
    bool keeps_ticking; /* Whether there is a reason for a round at the next tick. */
};

/* Whether a worker should make way for a paused thread or a seatless flow. */
static bool is_in_the_way(const struct round *round, const struct worker_state *state)
{
    const struct flow *flow = state->job->flow;
    const struct shares *shares = &round->pool->shares;
    const struct user *user = account_of(flow)->user;
    /* A paused thread counts even if its flow has seats: it may hold a lock that this one wants. */
    if (task_queue_has_task(&flow->paused) ||
        (round->paused && shares_yields_to(shares, flow, round->paused)))
        return true;
    return round->seatless && shares_is_runnable(shares, round->seatless, state->meter.seat) &&
           shares_yields_to(shares, flow, round->seatless) &&
           (account_of(round->seatless)->user != user ||
            atomic_load(&user->evicted) < EVICTED_PER_SEAT * round->pool->seat_count);
}

/*
 * Takes the worker's seat away. The flow's count is raised first, since a flow with many evicted
 * threads may start no more work, and the seat's next holder must see that. The counts and the
 * reference to the account are given back by worker_state_end_eviction().
 */
static bool evict(struct worker_state *state)
{
    struct flow *flow = state->job->flow;
    atomic_fetch_add(&flow->evicted, 1);
    if (!scheduler_evict(state->worker)) {
        atomic_fetch_sub(&flow->evicted, 1);
        scheduler_notify(state->pool->scheduler);
        return false;
    }
    atomic_fetch_add(&account_ref(account_of(flow))->user->evicted, 1);
    atomic_store(&state->evicted_from, flow);
    return true;
}

/* Returns what is kept about the worker, which starts afresh each time that it enters a job. */
static struct inspection *inspection_of(const struct round *round, const struct worker_state *state)
{
    struct inspection *kept = &round->monitor->inspections[state->worker->index];
    if (kept->entered_ns != state->entered_ns) {
        kept->entered_ns = state->entered_ns;
        kept->request = (struct yield_request){ .requested_ns = state->entered_ns };
        kept->fault.cancelled_ns = 0;
    }
    return kept;
}

static bool is_unresponsive(const struct round *round, const struct worker_state *state)
{
    return yield_request_is_unanswered(&inspection_of(round, state)->request, state, round->now) &&
           !atomic_load(&state->evicted_from);
}

static void note_running(struct round *round, const struct worker_state *state)
{
    struct flow *flow = state->job->flow;
    round->is_contended |= round->running && round->running != flow;
    round->running = flow;
    if (!atomic_load(&state->evicted_from))
        flow->seated_ns = round->now;
}

/* A lender sleeps, so the monitor does for it all that a busy worker does between callbacks. */
static void inspect_lender(struct round *round, struct worker_state *state)
{
    const struct pool_job *job = state->job;
    meter_charge(&state->meter, state->job, round->now);
    const bool is_overdue = lending_inspect(state, &round->monitor->cursor, round->now) &&
                            !atomic_load(&state->evicted_from);
    if (is_overdue &&
        atomic_load(&job->account->user->evicted) >= OVERDUE_PER_SEAT * round->pool->seat_count)
        lending_write_off(state);
    else if (is_overdue)
        evict(state);
    note_running(round, state);
    round->keeps_ticking |=
        atomic_load(&job->account->has_callbacks) || atomic_load(&job->account->closed) ||
        (atomic_load(&job->loan.recalled_ns) && !atomic_load(&state->evicted_from)) ||
        !pool_status_is_open(round->pool->status);
}

/*
 * An unresponsive worker stops counting against a limit that keeps a paused thread from running,
 * if that thread may be needed. It may hold a lock for which the worker sleeps, or has long been
 * spinning; or its job may have been cancelled.
 */
static void unblock_paused(struct worker_state *state, uint64_t unresponsive_ns)
{
    const struct account *account = state->job->account;
    if (!account_may_have_seat(account, NULL) && account_has_paused_thread(account) &&
        atomic_load(&state->is_counted) &&
        (unresponsive_ns >= MOST_SPINNING_NS || atomic_load(&account->jobs_cancelled) ||
         !guard_is_runnable(&state->guard)))
        seat_limit_release(state);
}

/* Looks after one worker that is in a job. It returns false, so that workers_visit() goes on. */
static bool inspect_worker(struct worker_state *state, void *context)
{
    struct round *round = context;
    struct inspection *kept = inspection_of(round, state);
    struct flow *flow = state->job->flow;
    const struct routine *routine = state->job->base.routine;
    round->has_jobs |=
        !account_is_frozen(state->job->account) || !atomic_load(&state->meter.is_waiting);
    if (routine->kind == KIND_LOAN) {
        inspect_lender(round, state);
        return false;
    }
    round->keeps_ticking |=
        faulted_jobs_inspect(&round->monitor->faulted, state, &kept->fault, round->now);
    /* If the thread has stopped for good, that call has taken it out of its job. */
    if (!state->job)
        return false;
    if (kept->fault.cancelled_ns && round->now - kept->fault.cancelled_ns < UNWINDING_NS)
        flow->unwinding_ns = round->now;
    round->keeps_ticking |= follow_ups_rescue(&state->thread);
    meter_charge(&state->meter, state->job, round->now);
    yield_request_make(&kept->request, state, round->now);

    const bool is_waiting = atomic_load(&state->meter.is_waiting);
    const bool is_seated = worker_is_seated(state->worker);
    if (is_waiting || is_seated) /* It may have begun a wait just as it was evicted. */
        worker_state_end_eviction(state);
    if (is_waiting) { /* It must not be evicted as soon as it has a seat again. */
        kept->request.requested_ns = round->now;
        return false;
    }
    round->has_unresponsive |= is_unresponsive(round, state);
    if (yield_request_is_unanswered(&kept->request, state, round->now)) /* It may be evicted. */
        unblock_paused(state, round->now - kept->request.requested_ns);
    /* A worker may miss a request, so one that is surplus is asked until it stops. */
    round->keeps_ticking |= !is_seated || seat_limit_is_unheeded(state) ||
                            scheduler_seat_has_surplus(round->pool->scheduler, state->meter.seat);
    round->has_forks |= routine->kind != KIND_LOOP || routine->entry.nested;
    note_running(round, state);
    /*
     * The answer is not needed. Asking tells the shares that this flow is having its turn, which
     * its worker does only between callbacks. See the floors in shares.h.
     */
    round->monitor->cursor.seat = state->meter.seat;
    shares_is_outranked(&round->pool->shares, &round->monitor->cursor, flow, RANK_BATCH);
    return false;
}

static bool evict_if_in_the_way(struct worker_state *state, void *context)
{
    const struct round *round = context;
    return is_unresponsive(round, state) && !atomic_load(&state->meter.is_waiting) &&
           is_in_the_way(round, state) &&
           !yield_request_awaits_cpu(&inspection_of(round, state)->request, state) && evict(state);
}

/* Looks after one flow. A time that equals round->now is a mark that inspect_worker() just made. */
static void inspect_flow(struct flow *flow, struct round *round)
{
    const struct shares *shares = &round->pool->shares;
    jobs_end_failed_in_queue(flow);
    const bool is_unwinding = flow->unwinding_ns == round->now;
    if (atomic_load_explicit(&flow->is_unwinding, memory_order_relaxed) != is_unwinding)
        atomic_store_explicit(&flow->is_unwinding, is_unwinding, memory_order_relaxed);
    round->keeps_ticking |=
        task_queue_has_task(&flow->paused) && !account_is_frozen(account_of(flow));
    if (!shares_is_runnable(shares, flow, NO_SEAT))
        return;
    pool_wake_lenders(round->pool, flow);
    round->is_contended |= round->running && round->running != flow;
    const struct flow **best = task_queue_has_task(&flow->paused) ? &round->paused
                               : flow->seated_ns != round->now    ? &round->seatless
                                                                  : NULL;
    if (best && (!*best || shares_yields_to(shares, *best, flow)))
        *best = flow;
}

static struct round make_round(struct monitor *monitor)
{
    struct workers *workers = monitor->workers;
    struct watch_view **view = &monitor->cursor.view;
    struct round round = { .monitor = monitor, .pool = workers->pool, .now = now_ns() };
    /*
     * This comes first, so that a job is reported only in the round after it lost its thread. If
     * that loss calls for a drain, the drain has then begun before any client hears of it.
     */
    round.keeps_ticking = faulted_jobs_clear(&monitor->faulted, workers);
    load_sample_if_due(round.pool, view, round.now);
    watch_refresh(&round.pool->watch, view);
    workers_visit(workers, inspect_worker, &round);
    for (uint32_t i = 0; *view && i < (*view)->count; i++)
        inspect_flow((*view)->flows[i], &round);
    /* One eviction in a round is enough, since all who wait can take turns on the freed seat. */
    round.keeps_ticking |=
        round.has_unresponsive && workers_visit(workers, evict_if_in_the_way, &round);
    watch_release(&round.pool->watch, view);
    round.keeps_ticking |= pool_is_shared(round.pool) &&
                           (round.has_jobs || !pool_status_is_asleep(round.pool->status) ||
                            pool_status_is_crowded(round.pool->status, RANK_BATCH, round.now));
    round.keeps_ticking |= pool_status_holds(&round.pool->divided_until, round.now);
    return round;
}

void monitor_round(struct monitor *monitor)
{
    struct pool *pool = monitor->workers->pool;
    if (read(pool->monitor_ticker.fd, &(uint64_t){ 0 }, sizeof(uint64_t)) < 0)
        return;
    struct round round = make_round(monitor);
    if (!round.keeps_ticking) {
        ticker_stop(&pool->monitor_ticker);
        /* A thread that saw the ticker running just now did not start it, so look once more. */
        round = make_round(monitor);
        if (round.keeps_ticking)
            ticker_fire(&pool->monitor_ticker);
    }
    atomic_store_explicit(&pool->is_contended, round.is_contended, memory_order_relaxed);
    const bool has_forks = round.has_forks && pool_is_shared(pool);
    if (atomic_load_explicit(&pool->status->has_forks, memory_order_relaxed) != has_forks)
        atomic_store_explicit(&pool->status->has_forks, has_forks, memory_order_relaxed);
}
