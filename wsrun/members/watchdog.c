#include "wsrun/members/watchdog.h"

#include "common/base/process.h"
#include "common/base/text.h"
#include "libclient/borrow/setup.h"
#include "proto/wire/paths.h"
#include "wsrun/base/report.h"
#include "wsrun/members/carrier.h"
#include "wsrun/members/confine.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/seats.h"
#include "wsrun/members/stalls.h"

#define ROUND_NS (10 * MILLISECOND)

/* A carrier that is asleep in a member is looked at again after this long. */
#define SECOND_LOOK_NS MILLISECOND

/*
 * A member that spins cannot be told from one that computes. So members wait for a carrier that is
 * running until it has used this much CPU time, or until ten times as much time has passed.
 */
#define PATIENCE_NS      (50 * MILLISECOND)
#define LONG_PATIENCE_NS SECOND /* For code that is not expected to spin. */

/* A region is confined once it has run at home for this many rounds. Most that spin end sooner. */
#define ROUNDS_BEFORE_CONFINING 4

/* The rounds go on for this long after the last work, so that few regions have to start them. */
#define LINGER_NS (100 * MILLISECOND)

struct watchdog {
    struct member_pool *pool;
    struct seat_map *map; /* A reference, or NULL if there is no borrower. */
    uint64_t now, last_ns, active_ns, dial_ns;
    enum sharing last_sharing;

    /* What the present round has found. */
    uint64_t cpu_ns;
    uint32_t busy_groups, last_busy_groups;
    bool needs_second_look;
};

static _Atomic(seats_listener *) the_listener;
/* These are 0 while they are unknown. They only steer, so they are relaxed. */
static _Atomic uint32_t free_seats, most_seats;

/* Whether the thread is blocked in the kernel, as opposed to running or waiting for a CPU. */
static bool is_blocked(const struct carrier *carrier)
{
    const char state = process_thread_state(carrier->tid);
    return state == 'S' || state == 'D';
}

/* Returns the CPU time that the thread has used since the last call. */
static uint64_t charge(struct carrier *carrier)
{
    const uint64_t before = carrier->charged_ns;
    carrier->charged_ns = MAX(clock_ns(carrier->clock), before);
    return carrier->charged_ns - before;
}

/* Returns the time that the group has used on its homes, of which the daemon knows nothing. */
static uint64_t charge_homes(struct member_group *group)
{
    uint64_t ns = 0;
    list_for_each(struct member, member, &group->members, link) {
        struct carrier *home = &member->home;
        const uint32_t runs = atomic_load_explicit(&home->runs, memory_order_relaxed);
        if (runs != home->charged_runs || member_carrier(member) == home || member_is_first(member))
            ns += charge(home);
        home->charged_runs = runs;
    }
    return ns;
}

/* Whether a carrier that other members could use is blocked inside a member. */
static bool has_blocked_carrier(const struct watchdog *watchdog, struct member_group *group,
                                bool is_first_home_blocked)
{
    list_for_each(struct member, member, &group->members, link) {
        struct carrier *carrier = member_carrier(member);
        if (carrier == &group->first.home && is_first_home_blocked)
            return true;
        if (carrier && carrier->seat && charge(carrier) < (watchdog->now - watchdog->last_ns) / 2 &&
            is_blocked(carrier))
            return true;
    }
    return false;
}

static bool has_guest(struct member_group *group)
{
    list_for_each(struct member, member, &group->members, link)
        if (member_carrier(member) == &group->first.home && !member_is_first(member))
            return true;
    return false;
}

/* Whether the value has stayed the same for too long, while somebody was waiting for a change. */
static bool is_overdue(const struct watchdog *watchdog, const struct member_group *group,
                       struct observation *seen, bool is_awaited, uint64_t value)
{
    const uint64_t cpu_ns = group->first.home.charged_ns;
    const uint64_t patience_ns =
        stalls_are_unlikely(atomic_load(&group->region)) ? LONG_PATIENCE_NS : PATIENCE_NS;
    if (!is_awaited || !seen->since_ns || seen->value != value)
        *seen = (struct observation){ value, is_awaited ? watchdog->now : 0, cpu_ns };
    return is_awaited && (cpu_ns - seen->cpu_ns >= patience_ns ||
                          watchdog->now - seen->since_ns >= 10 * patience_ns);
}

static void *substitute_main(void *argument)
{
    struct member_group *group = argument;
    struct carrier *substitute = atomic_load(&group->substitute);
    carrier_init(substitute);
    pthread_sigmask(SIG_SETMASK, &group->signal_mask, NULL);
    home_serve(substitute);
    return NULL;
}

/* The first member's thread is stuck in another member, so a substitute has to run the first. */
static void displace_first(struct member_group *group, uint32_t runs)
{
    if (!atomic_load(&group->substitute)) {
        atomic_store(&group->substitute, need_memory(calloc(1, sizeof(struct carrier))));
        const int r =
            borrower_start_thread(&group->substitute_thread, "wsd-first", substitute_main, group);
        if (r < 0)
            report_fatal("cannot start a thread: %s", strerror(-r));
    }
    atomic_store(&group->displaced_run, runs);
    struct member *first = atomic_exchange(&group->first.home.called, NULL);
    if (first)
        home_call(atomic_load(&group->substitute), first);
}

static void look_for_stall(struct watchdog *watchdog, struct member_group *group,
                           const void *region, bool is_first_home_blocked)
{
    const struct carrier *home = &group->first.home;
    const uint32_t runs = atomic_load_explicit(&home->runs, memory_order_relaxed);
    const uint64_t progress = atomic_load_explicit(&group->takes, memory_order_relaxed) +
                              atomic_load_explicit(&group->progress, memory_order_relaxed);
    const bool may_run =
        region && !atomic_load_explicit(&group->awaiting_turn, memory_order_relaxed);
    const bool first_waits = may_run && atomic_load(&home->called) && has_guest(group);
    const bool others_wait = may_run && group_has_ready(group);
    if (first_waits || others_wait)
        atomic_fetch_add(&group->alerts, 1);

    const bool was_blocked = group->was_blocked;
    group->was_blocked =
        (first_waits || others_wait) && has_blocked_carrier(watchdog, group, is_first_home_blocked);
    watchdog->needs_second_look |= group->was_blocked && !was_blocked;
    const bool stays_blocked = was_blocked && group->was_blocked;
    const bool is_first_stuck =
        is_overdue(watchdog, group, &group->first_seen, first_waits, runs) ||
        (first_waits && stays_blocked && is_first_home_blocked);
    if (!is_overdue(watchdog, group, &group->queue_seen, others_wait, progress) &&
        !is_first_stuck && !stays_blocked)
        return;

    if (!stalls_find(watchdog->pool, region)) {
        report_verbose("a member of the region at %p %s, so its team runs as plain threads", region,
                       stays_blocked ? "is blocked" : "runs for long with no OpenMP call");
        stalls_add(watchdog->pool, region, watchdog->now);
    }
    ready_send_home(group);
    if (is_first_stuck)
        displace_first(group, runs);
}

/*
 * Outside a region, only seats take from the queue. If none has come for a whole round, then the
 * members go home, and so do those of the next calls.
 */
static void look_for_unserved(const struct watchdog *watchdog, struct member_group *group,
                              const void *region)
{
    const uint64_t before = group->unserved_takes;
    group->unserved_takes = !region && group_has_ready(group)
                                ? atomic_load_explicit(&group->takes, memory_order_relaxed) + 1
                                : 0;
    if (!before || group->unserved_takes != before)
        return;
    const void *call = atomic_load_explicit(&group->call, memory_order_relaxed);
    if (call && !stalls_find(watchdog->pool, call))
        stalls_add(watchdog->pool, call, watchdog->now);
    ready_send_home(group);
}

/* Keeps a group at home for as long as its region's stall is remembered, and within its limit. */
static void review_homes(const struct watchdog *watchdog, struct member_group *group,
                         const void *region)
{
    struct stall *stall = region ? stalls_find(watchdog->pool, region) : NULL;
    if (region && !stall && !atomic_load(&group->is_confined) &&
        atomic_exchange(&group->is_at_home, false))
        atomic_fetch_add(&group->alerts, 1);
    if (!region || !(stall || watchdog->pool->obstacle) || !watchdog->map) {
        atomic_store(&group->rounds_at_home, 0);
    } else if (atomic_fetch_add(&group->rounds_at_home, 1) >= ROUNDS_BEFORE_CONFINING ||
               (stall && stall->is_long)) {
        confine_homes(group, watchdog->map);
        if (stall)
            stall->is_long = true;
    }
}

static void inspect(struct watchdog *watchdog, struct member_group *group)
{
    const void *region = atomic_load(&group->region);
    const uint64_t cpu_ns = charge_homes(group);
    const bool has_computed = cpu_ns >= (watchdog->now - watchdog->last_ns) / 2;
    const bool is_first_home_blocked =
        (!has_computed || atomic_load(&group->is_at_home)) && is_blocked(&group->first.home);
    const bool is_busy = has_computed || !is_first_home_blocked ||
                         atomic_load_explicit(&group->awaiting_turn, memory_order_relaxed);
    if (atomic_load(&group->is_busy) != is_busy)
        atomic_store(&group->is_busy, is_busy);
    watchdog->cpu_ns += cpu_ns;
    watchdog->busy_groups += is_busy;
    if (region || group_has_ready(group) || cpu_ns >= (watchdog->now - watchdog->last_ns) / 100)
        watchdog->active_ns = watchdog->now;
    /* A call has no end of its own, so its caller counts for as long as that keeps busy. */
    if (!region && atomic_load(&group->is_counted))
        seats_count_caller(group, is_busy);

    review_homes(watchdog, group, region);
    look_for_stall(watchdog, group, region, is_first_home_blocked);
    look_for_unserved(watchdog, group, region);
    seats_offer(group);
}

/* Tells the daemon what a caller of ws_loop() would. The flow has no other callers. */
static void publish(const struct watchdog *watchdog)
{
    struct session *session = watchdog->map->session;
    if (!session)
        return;
    struct channel_ring *ring = &session->ring.channel->rings[watchdog->pool->rank];
    atomic_store_explicit(&ring->has_members, 1, memory_order_relaxed);
    atomic_store_explicit(&ring->local_calls, watchdog->busy_groups > 0, memory_order_relaxed);
    atomic_fetch_add_explicit(&ring->caller_cpu_ns, watchdog->cpu_ns, memory_order_relaxed);
    if (watchdog->busy_groups) {
        atomic_store_explicit(&ring->last_call_ns, watchdog->now, memory_order_relaxed);
        ring_is_watched(&session->ring, watchdog->pool->rank);
    }
}

/* Members have to notice a change of sharing, and those that take turns have to keep looking. */
static void follow_pool(struct watchdog *watchdog)
{
    struct member_pool *pool = watchdog->pool;
    const struct seat_map *map = loans_map(&pool->borrower->loans, &watchdog->map);
    const enum sharing sharing = seats_update_sharing(pool, map, watchdog->now);
    const uint32_t limit = atomic_load(&pool->borrower->loans.limit);
    if (atomic_load_explicit(&pool->limit, memory_order_relaxed) != limit)
        atomic_store_explicit(&pool->limit, limit, memory_order_relaxed);
    list_for_each(struct member_group, group, &pool->groups, link) {
        if (sharing != watchdog->last_sharing || sharing == SHARING_TURNS)
            atomic_fetch_add(&group->alerts, 1);
        if (sharing != watchdog->last_sharing)
            futex_wake(&group->reserved);
    }
    watchdog->last_sharing = sharing;
    /* The borrower's monitor finds the next daemon, but it sleeps while no seat is asked for. */
    if (!(map->session && session_has_open_ring(map->session)) &&
        watchdog->now >= watchdog->dial_ns) {
        watchdog->dial_ns = watchdog->now + LINGER_NS;
        loans_wake_monitor(&pool->borrower->loans);
    }
    /* An offer asks for no seat if there is no room, and there may be room now. */
    if (atomic_load(&pool->borrower->ready_ranks))
        scheduler_notify(pool->borrower->scheduler);
}

static void make_round(struct watchdog *watchdog)
{
    struct member_pool *pool = watchdog->pool;
    HOLD_LOCK(&pool->lock);
    watchdog->last_ns = watchdog->now;
    watchdog->now = now_ns();
    watchdog->cpu_ns = 0;
    watchdog->last_busy_groups = watchdog->busy_groups;
    watchdog->busy_groups = 0;
    watchdog->needs_second_look = false;
    stalls_expire(pool, watchdog->now);
    if (pool->borrower)
        follow_pool(watchdog);
    list_for_each(struct member_group, group, &pool->groups, link)
        inspect(watchdog, group);
    if (watchdog->map)
        publish(watchdog);
}

/* A thread that hands its work to another is busy in the same round, so that round is ignored. */
static uint32_t count_free_seats(const struct watchdog *watchdog)
{
    if (!watchdog->map)
        return 0;
    const uint32_t fair = seats_count_fair(watchdog->pool, watchdog->map);
    const uint32_t others = MAX(MIN(watchdog->busy_groups, watchdog->last_busy_groups), 1) - 1;
    return fair > others ? fair - others : 1;
}

static void tell_free_seats(uint32_t count)
{
    if (atomic_load_explicit(&free_seats, memory_order_relaxed) != count)
        atomic_store_explicit(&free_seats, count, memory_order_relaxed);
    seats_listener *listener = atomic_load(&the_listener);
    if (listener)
        listener();
}

/* A program may pin its main thread for a while, so the most CPUs that it has ever had count. */
uint32_t watchdog_most_seats(void)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    const char *text = paths_getenv("WSD_MAX_WORKERS");
    uint64_t limit = 0;
    if (!text || !text_read_number(text, &limit) || !limit)
        limit = UINT32_MAX;
    const uint32_t count = sched_getaffinity(getpid(), sizeof cpus, cpus) < 0
                               ? 1
                               : (uint32_t)CPU_COUNT_S(sizeof cpus, cpus);
    const uint32_t before = atomic_load_explicit(&most_seats, memory_order_relaxed);
    const uint32_t most = (uint32_t)MIN(limit, MAX(count, before));
    atomic_store_explicit(&most_seats, most, memory_order_relaxed);
    return most;
}

uint32_t watchdog_free_seats(void)
{
    const uint32_t count = atomic_load_explicit(&free_seats, memory_order_relaxed);
    const uint32_t most = atomic_load_explicit(&most_seats, memory_order_relaxed);
    return count ? count : most ? most : watchdog_most_seats();
}

void watchdog_listen(seats_listener *listener)
{
    atomic_store(&the_listener, listener);
}

void watchdog_forget(void)
{
    atomic_store_explicit(&free_seats, 0, memory_order_relaxed);
}

void watchdog_wake(struct member_pool *pool)
{
    atomic_fetch_add(&pool->alarm, 1);
    futex_wake(&pool->alarm);
}

void *watchdog_main(void *argument)
{
    struct member_pool *pool = argument;
    struct watchdog watchdog = { .pool = pool, .now = now_ns() };
    for (;;) {
        const uint32_t alarm = atomic_load(&pool->alarm);
        if (atomic_load(&pool->is_stopping)) {
            tell_free_seats(0);
            return NULL;
        }
        /* The ticker is stopped before the last look, as ticker.h requires. */
        const bool is_idle = watchdog.now >= watchdog.active_ns + LINGER_NS;
        if (is_idle)
            atomic_store(&pool->ticker.is_running, false);
        make_round(&watchdog);
        const bool goes_on = !is_idle || watchdog.busy_groups || watchdog.active_ns == watchdog.now;
        tell_free_seats(goes_on ? count_free_seats(&watchdog) : 0);
        if (is_idle && goes_on)
            atomic_store(&pool->ticker.is_running, true);
        const uint64_t pause_ns = watchdog.needs_second_look ? SECOND_LOOK_NS : ROUND_NS;
        if (futex_wait(&pool->alarm, alarm, goes_on ? watchdog.now + pause_ns : NO_DEADLINE) == 0)
            watchdog.active_ns = now_ns();
    }
}
