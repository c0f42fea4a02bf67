#include "daemon/monitor/monitor.h"

#include <sys/timerfd.h>

#include "common/runtime/follow_up.h"
#include "common/runtime/start.h"
#include "daemon/monitor/yield_request.h"

/* Per seat. With more strays, a user's flows no longer evict one another. */
#define STRAYS_PER_USER 4

/* For this long a cancelled job goes first, or its grace might run out as it waited for a turn. */
#define UNWINDING_NS (50 * MILLISECOND)

struct round {
    struct patrol *patrol;
    uint64_t now;
    const struct flow *running; /* Any one. */
    /* The most deserving of those that wait: with a paused thread, and with no seat. */
    const struct flow *paused, *seatless;
    bool has_jobs, has_forks, has_deaf, is_contended, is_amiss;
};

/* A paused thread counts whatever its flow holds, since it may have a lock that this one wants. */
static bool is_in_the_way(const struct round *round, const struct flow *flow)
{
    const struct pool *pool = round->patrol->pool;
    const struct user *user = flow->account->user;
    const struct flow *seatless = round->seatless;
    if (queue_has_task(&flow->paused) ||
        (round->paused && shares_yields_to(&pool->shares, flow, round->paused)))
        return true;
    return seatless && shares_yields_to(&pool->shares, flow, seatless) &&
           (seatless->account->user != user ||
            atomic_load(&user->strays) < STRAYS_PER_USER * pool->seat_count);
}

/* It is counted first, so that the worker who takes its seat does not start more of the same. */
static bool evict(struct post *post)
{
    struct flow *flow = post->job->flow;
    atomic_fetch_add(&flow->strays, 1);
    if (!scheduler_evict(post->worker)) {
        atomic_fetch_sub(&flow->strays, 1);
        scheduler_notify(post->pool->scheduler);
        return false;
    }
    atomic_fetch_add(&flow->account->user->strays, 1);
    account_ref(flow->account);
    atomic_store(&post->stray_of, flow);
    return true;
}

/* These need the post's lock, and a job there. */

static bool is_deaf(const struct post *post, uint64_t now)
{
    return poke_is_unanswered(post, now) && !atomic_load(&post->stray_of);
}

static bool inspect(struct post *post, void *context)
{
    struct round *round = context;
    struct patrol *patrol = round->patrol;
    struct flow *flow = post->job->flow;
    const struct routine *routine = post->job->routine;
    round->has_jobs = true;
    round->is_amiss |= wrecks_inspect(&patrol->wrecks, post, round->now);
    if (!post->job)
        return false;
    if (post->condemned_ns && round->now - post->condemned_ns < UNWINDING_NS)
        flow->unwinding_ns = round->now;
    round->is_amiss |= follow_ups_rescue(post);
    post_meter(post, round->now);
    poke(post, round->now);
    const bool is_away = atomic_load(&post->is_away);
    const bool is_seated = worker_is_seated(post->worker);
    if (is_away || is_seated) /* It may have left just as it was evicted. */
        post_end_straying(post);
    if (is_away) {
        post->poked_ns = round->now; /* Or it would be evicted as soon as it had a seat again. */
        return false;
    }
    round->has_deaf |= is_deaf(post, round->now);
    /* A poke is only a hint, so one thread too many is poked until it stops. */
    round->is_amiss |= !is_seated || scheduler_is_overstaffed(patrol->pool->scheduler, post->seat);
    round->has_forks |= routine->kind != KIND_LOOP || routine->entry.nested;
    round->is_contended |= round->running && round->running != flow;
    round->running = flow;
    if (!atomic_load(&post->stray_of))
        flow->seated_ns = round->now;
    if (patrol->view) /* Which moves the floors along, as the end of a slice would. */
        shares_is_outranked(&patrol->pool->shares, patrol->view, &patrol->survey, flow, RANK_BATCH);
    return false;
}

static bool evict_if_in_the_way(struct post *post, void *context)
{
    const struct round *round = context;
    return is_deaf(post, round->now) && !atomic_load(&post->is_away) &&
           is_in_the_way(round, post->job->flow) && !poke_awaits_cpu(post) && evict(post);
}

static void inspect_flow(struct flow *flow, struct round *round)
{
    const struct shares *shares = &round->patrol->pool->shares;
    start_none_that_failed(flow);
    const bool is_unwinding = flow->unwinding_ns == round->now;
    if (atomic_load_explicit(&flow->is_unwinding, memory_order_relaxed) != is_unwinding)
        atomic_store_explicit(&flow->is_unwinding, is_unwinding, memory_order_relaxed);
    if (!shares_is_waiting(shares, flow))
        return;
    round->is_contended |= round->running && round->running != flow;
    const struct flow **best = queue_has_task(&flow->paused)   ? &round->paused
                               : flow->seated_ns != round->now ? &round->seatless
                                                               : NULL;
    if (best && (!*best || shares_yields_to(shares, *best, flow)))
        *best = flow;
}

static struct round go_round(struct patrol *patrol)
{
    struct pool *pool = patrol->pool;
    struct round round = { .patrol = patrol, .now = now_ns() };
    watch_refresh(&pool->watch, &patrol->view);
    posts_visit(pool, inspect, &round);
    for (uint32_t i = 0; patrol->view && i < patrol->view->count; i++)
        inspect_flow(patrol->view->flows[i], &round);
    round.is_amiss |= round.paused != NULL;
    /* One in a round: all who wait can share the seat that this frees. */
    round.is_amiss |= round.has_deaf && posts_visit(pool, evict_if_in_the_way, &round);
    watch_release(&pool->watch, &patrol->view);
    round.is_amiss |= wrecks_clear(&patrol->wrecks);
    return round;
}

static bool is_needed(const struct pool *pool, const struct round *round)
{
    return round->is_amiss ||
           (pool_is_shared(pool) && (round->has_jobs || !board_is_asleep(pool->board)));
}

void patrol_round(struct patrol *patrol)
{
    struct pool *pool = patrol->pool;
    if (read(pool->patrol_fd, &(uint64_t){ 0 }, sizeof(uint64_t)) < 0)
        return;
    struct round round = go_round(patrol);
    /* Whoever calls for it from now on starts the timer again. The second look is for the rest. */
    if (!is_needed(pool, &round)) {
        timerfd_settime(pool->patrol_fd, 0, &(struct itimerspec){ 0 }, NULL);
        atomic_store(&pool->is_patrolled, false);
        round = go_round(patrol);
        if (is_needed(pool, &round))
            pool_call_patrol(pool);
    }
    atomic_store_explicit(&pool->is_contended, round.is_contended, memory_order_relaxed);
    const bool has_forks = round.has_forks && pool_is_shared(pool);
    if (atomic_load_explicit(&pool->board->has_forks, memory_order_relaxed) != has_forks)
        atomic_store_explicit(&pool->board->has_forks, has_forks, memory_order_relaxed);
}
