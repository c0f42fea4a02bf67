#include "wsrun/members/seats.h"

#include "libclient/borrow/stand_in.h"
#include "wsrun/members/carrier.h"
#include "wsrun/members/ready.h"

/* How often a worker that has reserved its seat checks that the group still needs it. */
#define RESERVATION_NS (10 * MILLISECOND)

/*
 * A seat that has gone to a lower priority can take milliseconds to get back, since its lender and
 * its borrower each have to wait for that CPU. So beside lower priorities, members spin for longer.
 */
#define AHEAD_SPIN_FACTOR  10
#define MOST_AHEAD_SPIN_NS (2 * MILLISECOND)

static bool reserves(enum sharing sharing)
{
    return sharing == SHARING_AHEAD || sharing == SHARING_TURNS;
}

static bool borrows(enum sharing sharing)
{
    return sharing == SHARING_FREE || sharing == SHARING_AHEAD;
}

static enum sharing sharing_in(const struct ring *ring, enum rank rank, uint64_t now)
{
    if (ring && ring_runs_only_on_seats(ring))
        return SHARING_TURNS;
    if (!ring || !pool_status_is_crowded(ring->pool_status, RANK_BATCH, now))
        return SHARING_FREE;
    if (!pool_status_holds(&ring->pool_status->uneven_until, now))
        return SHARING_EVEN;
    return ring_is_crowded(ring, rank, now) ? SHARING_TURNS : SHARING_AHEAD;
}

static uint32_t spin_ns_for(enum sharing sharing, uint32_t usual_ns)
{
    if (sharing == SHARING_AHEAD)
        return (uint32_t)MIN((uint64_t)AHEAD_SPIN_FACTOR * usual_ns,
                             MAX(usual_ns, MOST_AHEAD_SPIN_NS));
    return borrows(sharing) ? usual_ns : MIN(usual_ns, CROWDED_SPIN_NS);
}

enum sharing seats_update_sharing(struct member_pool *pool, const struct seat_map *map,
                                  uint64_t now)
{
    const struct pool_status *status = seat_map_status(map);
    const enum sharing sharing = sharing_in(seat_map_ring(map), pool->rank, now);
    const uint32_t spin_ns =
        spin_ns_for(sharing, status ? status->spin_ns : SPIN_WITHOUT_DAEMON_NS);
    const bool is_paused = seat_map_is_paused(map);
    if (atomic_load_explicit(&pool->is_paused, memory_order_relaxed) != is_paused)
        atomic_store_explicit(&pool->is_paused, is_paused, memory_order_relaxed);
    if (pool_sharing(pool) != sharing)
        atomic_store_explicit(&pool->sharing, sharing, memory_order_relaxed);
    if (atomic_load_explicit(&pool->spin_ns, memory_order_relaxed) != spin_ns)
        atomic_store_explicit(&pool->spin_ns, spin_ns, memory_order_relaxed);
    return sharing;
}

/* Returns how many more threads the process may have at work. It may be negative. */
static int64_t count_room(const struct member_pool *pool)
{
    if (!pool->borrower)
        return 0;
    const struct loans *loans = &pool->borrower->loans;
    return (int64_t)atomic_load(&loans->limit) - atomic_load(&pool->seats_in_use) -
           atomic_load(&loans->callers);
}

/* The first member takes up room even while it is neither counted nor has a seat reserved. */
static int64_t count_room_for_members(const struct member_group *group)
{
    return count_room(group->pool) - (atomic_load(&group->region) &&
                                      !atomic_load(&group->reserved) &&
                                      !atomic_load(&group->is_counted));
}

bool seats_have_room(const struct member_group *group)
{
    return borrows(pool_sharing(group->pool)) && count_room_for_members(group) > 0;
}

static bool wants_reservation(const struct member_group *group)
{
    return reserves(pool_sharing(group->pool)) &&
           (atomic_load(&group->is_busy) ||
            atomic_load_explicit(&group->awaiting_turn, memory_order_relaxed));
}

/* A region may begin meanwhile, so the group is not marked as at home. The alert recalls them. */
static void send_home_outside_regions(struct member_group *group)
{
    for (struct member *member;
         !atomic_load(&group->region) && (member = ready_take(group, NULL));) {
        atomic_fetch_add(&group->alerts, 1);
        home_call(&member->home, member);
    }
}

void seats_offer(struct member_group *group)
{
    struct member_pool *pool = group->pool;
    const bool has_ready = group_has_ready(group), has_room = has_ready && seats_have_room(group);
    if (has_ready && !has_room)
        send_home_outside_regions(group);
    if (has_room)
        ticker_keep_running(&pool->ticker); /* The watchdog steps in if no seat comes. */
    const bool has_use = has_room || (wants_reservation(group) && !atomic_load(&group->reserved) &&
                                      count_room(pool) > 0);
    if (!has_use || atomic_load(&group->is_offered) || atomic_exchange(&group->is_offered, true))
        return;
    KEEP_ERRNO;
    const int cpu = atomic_load_explicit(&group->cpu, memory_order_relaxed);
    loans_skip_cpu(&pool->borrower->loans, reserves(pool_sharing(pool)) ? -1 : cpu);
    borrower_queue(&group->job, &group->offer);
}

static bool is_beside_first(const struct member_group *group, const struct borrower_thread *seat)
{
    return seat->map->places[seat->worker->seat].cpu ==
           atomic_load_explicit(&group->cpu, memory_order_relaxed);
}

/* The map is not refreshed here, since a member may be watching a word in it. */
bool seats_may_stay(struct member_group *group, struct borrower_thread *seat, uint64_t now)
{
    struct loans *loans = &seat->borrower->loans;
    if (seat->map != atomic_load(&loans->map) || !loans_has(loans, seat->map, seat->worker->seat))
        return false;
    const enum sharing sharing = seats_update_sharing(group->pool, seat->map, now);
    if (borrows(sharing) && !is_beside_first(group, seat) && count_room_for_members(group) >= 0)
        return true;
    if (!wants_reservation(group))
        loans_end(loans, seat->worker->seat);
    return false;
}

/* Members expect the signal mask of the thread that started them. */
static void take_signal_mask(struct member_group *group)
{
    static __thread const struct member_group *last;
    if (last == group)
        return;
    last = group;
    HOLD_LOCK(&group->pool->lock);
    pthread_sigmask(SIG_SETMASK, &group->signal_mask, NULL);
}

/* A seat starts with the member that it had last, whose data may still be in its cache. */
static void carry(struct member_group *group, struct borrower_thread *seat)
{
    static __thread struct carrier carrier;
    static __thread const struct member *last;
    if (!carrier.seat)
        carrier_init(&carrier);
    carrier.seat = seat;
    take_signal_mask(group);
    const struct member *preferred = last;
    for (struct member *member; group_has_ready(group) && seats_may_stay(group, seat, now_ns()) &&
                                (member = ready_take(group, preferred));) {
        last = member;
        preferred = NULL;
        carrier_run(&carrier, member);
        if (atomic_load(&seat->borrower->ready_ranks) && !atomic_load(&group->is_offered))
            return; /* It is another group's turn. */
    }
}

/*
 * Any seat will do as the reserved one, but the best is that on the first member's CPU. Its worker
 * takes over from another, which is then free to carry members.
 */
static bool take_reservation(struct member_group *group, const struct borrower_thread *seat)
{
    const uint32_t own = seat->worker->seat + 1;
    if (!wants_reservation(group) || own > seat->map->count)
        return false;
    if (!is_beside_first(group, seat))
        return atomic_compare_exchange_strong(&group->reserved, &(uint32_t){ 0 }, own);
    const uint32_t other = atomic_exchange(&group->reserved, own);
    if (other && other <= seat->map->count)
        futex_wake(seat_map_word(seat->map, other - 1));
    return true;
}

static void keep_reservation(struct member_group *group, struct borrower_thread *seat)
{
    const struct loans *loans = &seat->borrower->loans;
    const uint32_t number = seat->worker->seat;
    futex_wake(&group->reserved);
    seats_offer(group);
    while (borrower_has_loan(seat) && wants_reservation(group) &&
           atomic_load(&group->reserved) == number + 1) {
        atomic_store(&seat->map->table->wakes_on_recall, 1);
        futex_wait(seat_map_word(seat->map, number), atomic_load(&loans->seats[number].granted),
                   now_ns() + RESERVATION_NS);
    }
    if (atomic_compare_exchange_strong(&group->reserved, &(uint32_t){ number + 1 }, 0))
        atomic_fetch_add(&group->alerts, 1);
}

static void take_offer(struct task *task, struct worker *worker)
{
    struct member_group *group = CONTAINER_OF(task, struct member_group, offer);
    struct member_pool *pool = group->pool;
    struct borrower_thread *seat = borrower_thread_of(pool->borrower, worker);
    atomic_fetch_add(&pool->seats_in_use, 1);
    const bool is_reserving = take_reservation(group, seat);
    atomic_store(&group->is_offered, false);
    (is_reserving ? keep_reservation : carry)(group, seat);
    atomic_fetch_sub(&pool->seats_in_use, 1);
    /* A member that was queued meanwhile is seen here, or else its waker makes the offer. */
    if (ready_has_any(group) || wants_reservation(group))
        seats_offer(group);
}

void seats_init_group(struct member_group *group)
{
    if (group->offer.run)
        return;
    group->offer.run = take_offer;
    group->job.borrower = group->pool->borrower;
    group->job.rank = group->pool->rank;
    list_init(&group->job.link);
}

void seats_count_caller(struct member_group *group, bool is_working)
{
    const struct member_pool *pool = group->pool;
    const bool counts = is_working && pool->borrower && !reserves(pool_sharing(pool));
    if (counts != atomic_load(&group->is_counted) &&
        counts != atomic_exchange(&group->is_counted, counts))
        atomic_fetch_add(&pool->borrower->loans.callers, counts ? 1 : UINT32_MAX);
}

uint32_t seats_count_fair(const struct member_pool *pool, const struct seat_map *map)
{
    if (!borrows(pool_sharing(pool)))
        return 1;
    const struct channel *channel = map->session ? map->session->ring.channel : NULL;
    const uint32_t fair =
        channel ? atomic_load_explicit(&channel->rings[pool->rank].fair_seats, memory_order_relaxed)
                : 0;
    const uint32_t limit = atomic_load(&pool->borrower->loans.limit);
    return fair ? MIN(fair, limit) : limit;
}

static bool has_turn(const struct member_group *group)
{
    return pool_sharing(group->pool) != SHARING_TURNS || atomic_load(&group->reserved);
}

void seats_await_turn(struct member_group *group)
{
    if (has_turn(group))
        return;
    KEEP_ERRNO;
    atomic_fetch_add_explicit(&group->awaiting_turn, 1, memory_order_relaxed);
    seats_offer(group);
    do
        futex_wait(&group->reserved, 0, now_ns() + MOST_GIVING_WAY_NS);
    while (atomic_load_explicit(&group->pool->is_paused, memory_order_relaxed) && !has_turn(group));
    atomic_fetch_sub_explicit(&group->awaiting_turn, 1, memory_order_relaxed);
}
