#include "daemon/workers/seat_limit.h"

static bool quota_take(struct seat_quota *quota)
{
    const uint32_t limit = atomic_load(&quota->most), most = limit ? limit : UINT32_MAX;
    uint32_t used = atomic_load(&quota->used);
    while (used < most && !atomic_compare_exchange_weak(&quota->used, &used, used + 1))
        continue;
    return used < most;
}

static bool quota_is_exceeded(const struct seat_quota *quota)
{
    const uint32_t most = atomic_load(&quota->most);
    return most && atomic_load(&quota->used) > most;
}

static bool any_flow_has_work(const struct pool *pool, const struct account *account, uint32_t seat)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (shares_has_work(&pool->shares, &account->flows[rank], seat))
            return true;
    return account_has_paused_thread(account);
}

/* Lowering a count is step P1 for the work that it held back. */
static void notify_if_held_back(struct pool *pool, const struct account *account)
{
    if (atomic_load(&account->is_limited) &&
        (atomic_load(&account->user->seats.most) || any_flow_has_work(pool, account, NO_SEAT)))
        scheduler_notify(pool->scheduler);
}

bool seat_limit_reserve(struct pool *pool, struct account *account)
{
    if (account_is_frozen(account) || !quota_take(&account->seats))
        return false;
    if (quota_take(&account->user->seats))
        return true;
    atomic_fetch_sub(&account->seats.used, 1);
    notify_if_held_back(pool, account);
    return false;
}

void seat_limit_unreserve(struct pool *pool, struct account *account)
{
    atomic_fetch_sub(&account->user->seats.used, 1);
    atomic_fetch_sub(&account->seats.used, 1);
    notify_if_held_back(pool, account);
}

bool seat_limit_try(struct worker_state *state, const struct pool_job *job)
{
    if (!atomic_load(&job->account->is_limited))
        return true;
    if (pool_job_is_held(job))
        return false;
    if (atomic_load(&state->is_counted))
        return true;
    if (!seat_limit_reserve(state->pool, job->account))
        return false;
    atomic_store(&state->is_counted, true);
    return true;
}

void seat_limit_take(struct worker_state *state)
{
    struct account *account = state->job->account;
    if (!seat_limit_try(state, state->job) && !atomic_load(&state->is_counted)) {
        atomic_fetch_add(&account->seats.used, 1);
        atomic_fetch_add(&account->user->seats.used, 1);
        atomic_store(&state->is_counted, true);
    }
    seat_limit_alert_monitor(state);
}

void seat_limit_release(struct worker_state *state)
{
    if (atomic_load(&state->is_counted) && atomic_exchange(&state->is_counted, false))
        seat_limit_unreserve(state->pool, state->job->account);
}

bool seat_limit_is_exceeded(const struct account *account)
{
    return atomic_load(&account->is_limited) &&
           (account_is_frozen(account) || quota_is_exceeded(&account->seats) ||
            quota_is_exceeded(&account->user->seats));
}

bool seat_limit_has_other_work(const struct pool *pool, const struct flow *flow, uint32_t seat)
{
    const struct account *account = account_of(flow);
    return account_may_have_seat(account, NULL) ? shares_is_runnable(&pool->shares, flow, seat)
                                                : any_flow_has_work(pool, account, seat);
}
