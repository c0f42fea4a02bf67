#include "daemon/pool/load_sample.h"

#define SAMPLE_INTERVAL_NS MILLISECOND

/*
 * A client that is inside a call may be waiting for a CPU for this long. After that, it is taken to
 * be stopped, and no longer counts as busy.
 */
#define STALLED_NS (50 * MILLISECOND)

/* A flow counts as parallel for this long after it last had a use for workers. */
#define PARALLEL_HOLD_NS (100 * MILLISECOND)

/* Polling this many idle rings costs less than their doorbells would. */
#define RINGS_ALWAYS_WATCHED 8

static bool was_busy_within(const struct flow *flow, uint64_t now, uint64_t ns)
{
    if (account_is_frozen(account_of(flow)))
        return false;
    /* An overdue loan does not count, since its client may be stopped. */
    const uint32_t overdue = MIN(atomic_load(&flow->loans_out), atomic_load(&flow->evicted));
    if (atomic_load(&flow->jobs_active) > atomic_load(&flow->jobs_deferred) + overdue)
        return true;
    if (!flow->ring)
        return false;
    const uint64_t last = atomic_load_explicit(&flow->ring->last_call_ns, memory_order_relaxed);
    if (atomic_load_explicit(&flow->ring->calls, memory_order_relaxed) ||
        atomic_load_explicit(&flow->ring->local_calls, memory_order_relaxed) ||
        flow_wants_loan(flow, NO_SEAT))
        ns = STALLED_NS;
    /* Subtract either way round, since the client may have read the clock after `now`. */
    return MIN(now - last, last - now) < ns;
}

/* Whether the kernel can be left to share the CPUs between two flows, with one thread each. */
static bool is_even_with(const struct flow *flow, const struct flow *other)
{
    return flow->ring && atomic_load_explicit(&flow->ring->has_members, memory_order_relaxed) &&
           flow_served_rank(flow) == flow_served_rank(other) &&
           account_of(flow)->user == account_of(other)->user;
}

static bool is_parallel(const struct flow *flow, uint64_t now)
{
    return now < atomic_load_explicit(&flow->parallel_ns, memory_order_relaxed) + PARALLEL_HOLD_NS;
}

/* Records that the flow is busy. Returns whether it has lately had a use for workers. */
static bool note_busy(struct flow *flow, uint64_t now)
{
    atomic_store_explicit(&flow->busy_ns, now, memory_order_relaxed);
    if (atomic_load(&flow->jobs_active) || flow_wants_loan(flow, NO_SEAT))
        atomic_store_explicit(&flow->parallel_ns, now, memory_order_relaxed);
    return is_parallel(flow, now);
}

/* The busy flows of one rank and above. */
struct demand {
    uint32_t busy, parallel;
};

/* A flow that is busy with serial code takes one seat, and the others divide the rest. */
static uint32_t count_fair_seats(uint32_t seats, struct demand others)
{
    const uint32_t serial = MIN(others.busy - others.parallel, seats);
    return MAX((seats - serial) / (MIN(others.parallel, seats) + 1), 1);
}

/* A client that keeps to a low count may submit nothing, so the monitor has to go on sampling. */
static void publish_fair_seats(struct pool *pool, const struct flow *flow, struct demand all,
                               uint64_t now)
{
    if (!flow->ring || !atomic_load_explicit(&flow->ring->has_members, memory_order_relaxed))
        return;
    const struct demand others = { all.busy - 1, all.parallel - is_parallel(flow, now) };
    const bool is_busy = atomic_load_explicit(&flow->busy_ns, memory_order_relaxed) == now;
    const uint32_t fair = is_busy && others.busy ? count_fair_seats(pool->seat_count, others) : 0;
    if (fair)
        atomic_store_explicit(&pool->divided_until, now + CROWD_HOLD_NS, memory_order_relaxed);
    if (atomic_load_explicit(&flow->ring->fair_seats, memory_order_relaxed) != fair)
        atomic_store_explicit(&flow->ring->fair_seats, fair, memory_order_relaxed);
}

static bool was_lately_busy(const struct flow *flow, uint64_t now)
{
    return now < atomic_load_explicit(&flow->busy_ns, memory_order_relaxed) + CROWD_HOLD_NS;
}

/* Returns the account's part of its user's limit on seats, or 0 if it need not share that. */
static uint32_t find_part(const struct account *account, uint64_t now)
{
    const uint32_t most = atomic_load(&account->user->seats.most);
    const uint32_t busy = atomic_load_explicit(&account->user->busy_flows, memory_order_relaxed);
    for (enum rank rank = 0; most && busy > 1 && rank < RANK_COUNT; rank++)
        if (was_lately_busy(&account->flows[rank], now))
            return MAX(most / busy, 1);
    return 0;
}

/* A sampler that is preempted here may overwrite a later one's part, and then it mends that. */
static void publish_part(const struct account *account, uint32_t part)
{
    for (uint32_t written = ~part; written != part; part = atomic_load(&account->part_of_users))
        atomic_store(&account->channel->controls.part_of_users, written = part);
    loan_table_raise_alarm(&account->channel->loans);
}

/*
 * A client's own threads need no seat, so the daemon cannot count them against their user's limit.
 * Instead it divides that limit among the user's busy clients, and each keeps to its part.
 */
static void divide_users_seats(struct pool *pool, const struct watch_view *view, uint64_t now)
{
    for (uint32_t i = 0; i < view->count; i++)
        atomic_store_explicit(&account_of(view->flows[i])->user->busy_flows, 0,
                              memory_order_relaxed);
    for (uint32_t i = 0; i < view->count; i++)
        atomic_fetch_add_explicit(&account_of(view->flows[i])->user->busy_flows,
                                  was_lately_busy(view->flows[i], now), memory_order_relaxed);
    for (uint32_t i = 0; i < view->count; i++) {
        const struct account *account = account_of(view->flows[i]);
        const uint32_t part = account->channel ? find_part(account, now) : 0;
        if (part)
            atomic_store_explicit(&pool->divided_until, now + CROWD_HOLD_NS, memory_order_relaxed);
        if (atomic_exchange(&account_of(view->flows[i])->part_of_users, part) != part)
            publish_part(account, part);
    }
}

static bool has_seats_to_divide(const struct account *account)
{
    return atomic_load(&account->part_of_users) ||
           (atomic_load(&account->is_limited) && atomic_load(&account->user->seats.most));
}

static bool stop_watching_if_idle(struct flow *flow, void *now)
{
    return !was_busy_within(flow, *(const uint64_t *)now, STALLED_NS) &&
           !atomic_load(&account_of(flow)->part_of_users) && flow_unwatch_ring(flow);
}

/*
 * A crowd begins with two full samples in a row, so calls that merely coincide make none. It ends
 * with the first that is not full, since a CPU is then idle.
 */
static void publish_crowd(struct pool *pool, enum rank rank, bool is_full, uint64_t now)
{
    if (atomic_exchange_explicit(&pool->was_full[rank], is_full, memory_order_relaxed))
        atomic_store_explicit(&pool->status->crowded_until[rank], is_full ? now + CROWD_HOLD_NS : 0,
                              memory_order_relaxed);
}

void load_sample_if_due(struct pool *pool, struct watch_view **held, uint64_t now)
{
    uint64_t due = atomic_load_explicit(&pool->next_sample_ns, memory_order_relaxed);
    if (now < due ||
        !atomic_compare_exchange_strong(&pool->next_sample_ns, &due, now + SAMPLE_INTERVAL_NS))
        return;

    watch_refresh(&pool->watch, held);
    const struct watch_view *view = *held;
    const uint32_t count = view ? view->count : 0;
    uint32_t busy = 0, waiting = 0, parallel = 0, i = 0;
    const struct flow *first_busy = NULL;
    bool is_even = true, divides = false;
    for (enum rank rank = RANK_COUNT; rank-- > 0;) {
        if (busy)
            atomic_store_explicit(&pool->status->outranked_until[rank], now + CROWD_HOLD_NS,
                                  memory_order_relaxed);
        const uint32_t first_of_rank = i;
        for (; i < count && flow_served_rank(view->flows[i]) == rank; i++) {
            divides |= has_seats_to_divide(account_of(view->flows[i]));
            if (!was_busy_within(view->flows[i], now, SAMPLE_INTERVAL_NS)) {
                waiting += flow_wants_loan(view->flows[i], NO_SEAT);
                continue;
            }
            first_busy = busy++ ? first_busy : view->flows[i];
            is_even &= is_even_with(view->flows[i], first_busy);
            parallel += note_busy(view->flows[i], now);
        }
        for (uint32_t k = first_of_rank; k < i; k++)
            publish_fair_seats(pool, view->flows[k], (struct demand){ busy, parallel }, now);
        publish_crowd(pool, rank, busy >= MAX(pool->seat_count, 2), now);
    }
    if (divides)
        divide_users_seats(pool, view, now);
    if (!is_even)
        atomic_store_explicit(&pool->status->uneven_until, now + CROWD_HOLD_NS,
                              memory_order_relaxed);
    const uint32_t per_seat = (busy + waiting) / pool->seat_count;
    if (atomic_load_explicit(&pool->status->flows_per_seat, memory_order_relaxed) != per_seat)
        atomic_store_explicit(&pool->status->flows_per_seat, per_seat, memory_order_relaxed);
    scheduler_set_spin(pool->scheduler, pool_status_spin_ns(pool->status, now));

    if (count - busy > RINGS_ALWAYS_WATCHED)
        watch_prune(&pool->watch, stop_watching_if_idle, &now);
}
