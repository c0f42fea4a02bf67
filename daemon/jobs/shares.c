#include "daemon/jobs/shares.h"

/* The weights are 1:4:16, and a user's is that of a normal flow. */
static const uint64_t cost_of_rank[RANK_COUNT] = { 16, 4, 1 };
#define USER_COST 4

/* These are virtual. */
#define MOST_CREDIT_NS (8 * MILLISECOND) /* Below the floor. */
#define MOST_DEBT_NS   SECOND            /* Above it. */
/* Urgent work goes first until it has had this much more than its share. */
#define HEAD_START_NS (16 * MILLISECOND)
/* Waking a thread on another CPU costs several times more, so its job is left to the seat there. */
#define DISTANCE_NS (2 * MILLISECOND)

#define MOST_STRAYS 16 /* Of one user, per seat. */

#define READ(time) atomic_load_explicit(&(time), memory_order_relaxed)

/* Lower goes first. */
struct standing {
    const struct user *user;
    uint64_t user_ns, flow_ns;
};

/* Floors are kept less MOST_CREDIT_NS, so that all of them can start at 0. */
static struct standing standing_of(const struct shares *shares, const struct flow *flow)
{
    const struct user *user = flow->account->user;
    const uint64_t flow_ns = MAX(READ(flow->virtual_ns), READ(user->flows_floor_ns)) +
                             (flow->rank == RANK_URGENT ? 0 : HEAD_START_NS);
    return (struct standing){
        user,
        MAX(READ(user->virtual_ns), READ(shares->users_floor_ns)),
        READ(flow->is_unwinding) ? 0 : flow_ns,
    };
}

static bool precedes(struct standing a, struct standing b)
{
    return a.user == b.user ? a.flow_ns < b.flow_ns : a.user_ns < b.user_ns;
}

/* In steps, so that the line is seldom written. */
static void raise_floor(_Atomic uint64_t *floor, uint64_t ns, uint64_t less)
{
    if (ns > READ(*floor) + less + MILLISECOND)
        atomic_store_explicit(floor, ns - less, memory_order_relaxed);
}

static void note_turn(struct shares *shares, struct flow *flow)
{
    const struct standing standing = standing_of(shares, flow);
    raise_floor(&shares->users_floor_ns, standing.user_ns, MOST_CREDIT_NS);
    raise_floor(&flow->account->user->flows_floor_ns, standing.flow_ns,
                MOST_CREDIT_NS + HEAD_START_NS);
}

static void advance(_Atomic uint64_t *time, uint64_t floor, uint64_t ns)
{
    uint64_t old = READ(*time);
    while (!atomic_compare_exchange_weak_explicit(time, &old,
                                                  MIN(MAX(old, floor) + ns, floor + MOST_DEBT_NS),
                                                  memory_order_relaxed, memory_order_relaxed))
        continue;
}

void shares_charge(struct shares *shares, struct flow *flow, uint64_t ns)
{
    struct user *user = flow->account->user;
    advance(&user->virtual_ns, READ(shares->users_floor_ns), ns * USER_COST);
    advance(&flow->virtual_ns, READ(user->flows_floor_ns), ns * cost_of_rank[flow->rank]);
}

/* With a stray for every seat, it has the CPUs' worth already; and more flows must not help. */
bool shares_is_waiting(const struct shares *shares, const struct flow *flow)
{
    if (queue_has_task(&flow->paused))
        return true;
    return (queue_has_task(&flow->tasks) ||
            (flow_has_entry(flow) && !atomic_load(&flow->account->closed))) &&
           atomic_load(&flow->strays) < shares->seat_count &&
           atomic_load(&flow->account->user->strays) < MOST_STRAYS * shares->seat_count;
}

/* Only a hint: the client may change all that this reads. */
static bool has_distant_waiter(const struct flow *flow, uint32_t seat)
{
    if (!flow_has_entry(flow))
        return false;
    const uint64_t entry = READ(flow->ring->entries[READ(flow->ring_head) % CHANNEL_SLOTS]);
    const uint32_t waiter = READ(flow->account->channel->slots[ring_entry_slot(entry)].waiter_seat);
    return waiter != seat && waiter != NO_SEAT;
}

struct flow *shares_choose(struct shares *shares, const struct watch_view *view, uint32_t seat)
{
    if (view->count == 1)
        return shares_is_waiting(shares, view->flows[0]) ? view->flows[0] : NULL;
    struct flow *best = NULL;
    struct standing best_standing = { 0 };
    for (uint32_t i = 0; i < view->count; i++) {
        struct flow *flow = view->flows[i];
        if (!shares_is_waiting(shares, flow))
            continue;
        struct standing standing = standing_of(shares, flow);
        if (has_distant_waiter(flow, seat))
            standing.flow_ns += DISTANCE_NS;
        if (!best || precedes(standing, best_standing)) {
            best = flow;
            best_standing = standing;
        }
    }
    if (best)
        note_turn(shares, best);
    return best;
}

bool shares_yields_to(const struct shares *shares, const struct flow *flow,
                      const struct flow *rival)
{
    return precedes(standing_of(shares, rival), standing_of(shares, flow));
}

bool shares_is_outranked(struct shares *shares, const struct watch_view *view, struct flow *flow,
                         enum rank least_rank)
{
    for (uint32_t i = 0; i < view->count && view->flows[i]->rank >= least_rank; i++)
        if (shares_is_waiting(shares, view->flows[i]) &&
            shares_yields_to(shares, flow, view->flows[i]))
            return true;
    if (least_rank == RANK_BATCH && view->count > 1)
        note_turn(shares, flow);
    return false;
}
