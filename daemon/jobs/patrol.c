#include "daemon/jobs/patrol.h"

#include <sys/timerfd.h>

/* How long a callback may ignore the patrol and keep its seat: two rounds, give or take. */
#define DEAF_NS (2 * PATROL_NS - PATROL_NS / 4)

/* Per seat. With more strays, a user's flows no longer evict one another. */
#define STRAYS_PER_USER 4

/* For this long a cancelled job goes first, or its grace might run out as it waited for a turn. */
#define UNWINDING_NS (50 * MILLISECOND)

struct round {
    uint64_t now;
    const struct flow *running; /* Any one. */
    bool has_jobs, has_forks, has_deaf, is_contended, is_amiss;
};

/* A paused thread counts whatever its flow holds, since it may have a lock that this one wants. */
static bool is_in_the_way(const struct patrol *patrol, const struct post *post, uint64_t now)
{
    struct pool *pool = patrol->pool;
    const struct flow *flow = post->job->flow;
    const struct user *user = flow->account->user;
    const bool has_many_strays = atomic_load(&user->strays) >= STRAYS_PER_USER * pool->seat_count;
    for (uint32_t i = 0; patrol->view && i < patrol->view->count; i++) {
        const struct flow *rival = patrol->view->flows[i];
        if (!shares_is_waiting(&pool->shares, rival) ||
            (rival != flow && !shares_yields_to(&pool->shares, flow, rival)))
            continue;
        if (queue_has_task(&rival->paused) ||
            (rival != flow && !(has_many_strays && rival->account->user == user) &&
             rival->seated_ns != now))
            return true;
    }
    return false;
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
    return atomic_load_explicit(&post->attention, memory_order_relaxed) &&
           now - post->poked_ns >= DEAF_NS && !atomic_load(&post->stray_of);
}

static void poke(struct post *post, uint64_t now)
{
    if (!atomic_exchange_explicit(&post->attention, true, memory_order_relaxed))
        post->poked_ns = now;
    /* This sends its next fork or join down the path that looks at the flag. */
    atomic_store_explicit(&post->worker->stocked, STOCK_LOW, memory_order_relaxed);
}

static void inspect(struct patrol *patrol, struct post *post, struct round *round)
{
    struct flow *flow = post->job->flow;
    const struct routine *routine = post->job->routine;
    round->has_jobs = true;
    round->is_amiss |= wrecks_inspect(&patrol->wrecks, post, round->now);
    if (!post->job)
        return;
    if (post->condemned_ns && round->now - post->condemned_ns < UNWINDING_NS)
        flow->unwinding_ns = round->now;
    post_meter(post, round->now);
    poke(post, round->now);
    if (atomic_load_explicit(&post->is_away, memory_order_relaxed)) {
        post->poked_ns = round->now; /* Or it would be evicted as soon as it had a seat again. */
        return;
    }
    round->has_deaf |= is_deaf(post, round->now);
    /* A poke is only a hint, so one that runs without a seat is poked until it stops. */
    round->is_amiss |= atomic_load(&post->stray_of) || post->seat >= patrol->pool->seat_count;
    round->has_forks |= routine->kind != KIND_LOOP || routine->entry.nested;
    round->is_contended |= round->running && round->running != flow;
    round->running = flow;
    if (!atomic_load(&post->stray_of))
        flow->seated_ns = round->now;
    if (patrol->view) /* Which moves the floors along, as the end of a slice would. */
        shares_is_outranked(&patrol->pool->shares, patrol->view, flow, RANK_BATCH);
}

/* One in a round: all who wait can share the seat that this frees. */
static bool evict_one(const struct patrol *patrol, uint64_t now)
{
    bool is_done = false;
    for (uint32_t i = 0; !is_done && i < atomic_load(&patrol->pool->post_count); i++) {
        struct post *post = &patrol->pool->posts[i];
        pthread_mutex_lock(&post->lock);
        is_done =
            post->job && is_deaf(post, now) && is_in_the_way(patrol, post, now) && evict(post);
        pthread_mutex_unlock(&post->lock);
    }
    return is_done;
}

static struct round visit_posts(struct patrol *patrol)
{
    struct pool *pool = patrol->pool;
    struct round round = { .now = now_ns() };
    watch_refresh(&pool->watch, &patrol->view);
    for (uint32_t i = 0; i < atomic_load(&pool->post_count); i++) {
        struct post *post = &pool->posts[i];
        pthread_mutex_lock(&post->lock);
        if (post->job)
            inspect(patrol, post, &round);
        pthread_mutex_unlock(&post->lock);
    }
    round.is_amiss |= round.has_deaf && evict_one(patrol, round.now);
    for (uint32_t i = 0; patrol->view && i < patrol->view->count; i++) {
        struct flow *flow = patrol->view->flows[i];
        const bool is_unwinding = flow->unwinding_ns == round.now;
        if (atomic_load_explicit(&flow->is_unwinding, memory_order_relaxed) != is_unwinding)
            atomic_store_explicit(&flow->is_unwinding, is_unwinding, memory_order_relaxed);
        round.is_amiss |= queue_has_task(&flow->paused);
        round.is_contended |=
            round.running && round.running != flow && shares_is_waiting(&pool->shares, flow);
    }
    watch_release(&pool->watch, &patrol->view);
    round.is_amiss |= wrecks_clear(&patrol->wrecks);
    return round;
}

static bool is_needed(const struct pool *pool, const struct round *round)
{
    return round->is_amiss ||
           (pool_is_shared(pool) &&
            (round->has_jobs || atomic_load(&pool->board->asleep) < pool->seat_count));
}

void patrol_round(struct patrol *patrol)
{
    struct pool *pool = patrol->pool;
    if (read(pool->patrol_fd, &(uint64_t){ 0 }, sizeof(uint64_t)) < 0)
        return;
    struct round round = visit_posts(patrol);
    /* Whoever calls for it from now on starts the timer again. The second look is for the rest. */
    if (!is_needed(pool, &round)) {
        timerfd_settime(pool->patrol_fd, 0, &(struct itimerspec){ 0 }, NULL);
        atomic_store(&pool->is_patrolled, false);
        round = visit_posts(patrol);
        if (is_needed(pool, &round))
            pool_call_patrol(pool);
    }
    atomic_store_explicit(&pool->is_contended, round.is_contended, memory_order_relaxed);
    if (atomic_load_explicit(&pool->board->has_forks, memory_order_relaxed) != round.has_forks)
        atomic_store_explicit(&pool->board->has_forks, round.has_forks, memory_order_relaxed);
}
