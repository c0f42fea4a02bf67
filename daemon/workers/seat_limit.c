#include "daemon/workers/seat_limit.h"

/* Nothing wakes a waiter when its job fails, so it looks this often. */
#define FAILURE_CHECK_NS (20 * MILLISECOND)

bool seat_limit_reserve(struct account *account)
{
    if (!account->max_seats)
        return true;
    uint32_t used = atomic_load(&account->seats_used);
    while (used < account->max_seats &&
           !atomic_compare_exchange_weak(&account->seats_used, &used, used + 1))
        continue;
    return used < account->max_seats;
}

void seat_limit_adopt(struct worker_state *state)
{
    if (state->job->account->max_seats)
        atomic_store(&state->is_counted, true);
}

bool seat_limit_try(struct worker_state *state)
{
    const bool has_room = seat_limit_reserve(state->job->account);
    if (has_room)
        seat_limit_adopt(state);
    return has_room;
}

/* A waiter raises its count and then reads the seats, and a release does the reverse. */
void seat_limit_await(struct worker_state *state)
{
    struct account *account = state->job->account;
    atomic_fetch_add(&account->seat_waiters, 1);
    for (uint32_t used; (used = atomic_load(&account->seats_used)) >= account->max_seats &&
                        job_goes_on(&state->job->base);)
        futex_wait(&account->seats_used, used, now_ns() + FAILURE_CHECK_NS);
    atomic_fetch_sub(&account->seat_waiters, 1);
}

void seat_limit_take(struct worker_state *state)
{
    struct account *account = state->job->account;
    if (account->max_seats && !atomic_exchange(&state->is_counted, true))
        atomic_fetch_add(&account->seats_used, 1);
}

static bool any_flow_has_work(const struct pool *pool, const struct account *account, uint32_t seat)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (shares_has_work(&pool->shares, &account->flows[rank], seat))
            return true;
    return false;
}

void seat_limit_unreserve(struct pool *pool, struct account *account)
{
    if (!account->max_seats)
        return;
    atomic_fetch_sub(&account->seats_used, 1); /* This is P1 for the work that was held back. */
    if (atomic_load(&account->seat_waiters))
        futex_wake(&account->seats_used);
    if (any_flow_has_work(pool, account, NO_SEAT))
        scheduler_notify(pool->scheduler);
}

void seat_limit_release(struct worker_state *state)
{
    if (state->job->account->max_seats && atomic_exchange(&state->is_counted, false))
        seat_limit_unreserve(state->pool, state->job->account);
}

bool seat_limit_has_other_work(const struct pool *pool, const struct flow *flow, uint32_t seat)
{
    const struct account *account = account_of(flow);
    if (account_has_seat_to_spare(account))
        return shares_is_runnable(&pool->shares, flow, seat);
    return atomic_load(&account->seat_waiters) || any_flow_has_work(pool, account, seat);
}
