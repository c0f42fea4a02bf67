#include "daemon/share/shares.h"

/* The weights are 1:4:16, and a user's is that of a normal flow. */
static const uint64_t cost_of_rank[RANK_COUNT] = { 16, 4, 1 };
#define USER_COST 4

/* These are virtual, and for two seats. See scaled(). */
#define MOST_CREDIT_NS (8 * MILLISECOND) /* Below the floor. */
#define MOST_DEBT_NS   SECOND            /* Above it. */
/* Urgent work goes first until it has had this much more than its share. */
#define HEAD_START_NS (16 * MILLISECOND)

/* Waking a thread on another CPU costs several times more, so its job is left to the seat there. */
#define DISTANCE_NS (2 * MILLISECOND)

#define MOST_EVICTED 16 /* Of one user, per seat. */

/* A survey's look takes in this many flows, of which the first so many are always the same. */
#define SCAN_SIZE 32
#define SCAN_TOP  8

/* Every worker would write a user's time for every job, so it is paid ahead, in these steps. */
#define USER_STEP_NS (UINT64_C(1) << 18)

#define READ(time) atomic_load_explicit(&(time), memory_order_relaxed)

/* Many seats may start on a flow before it is charged for any, so the margins grow with them. */
static uint64_t scaled(const struct shares *shares, uint64_t ns)
{
    return ns * MAX(READ(*shares->seat_count) / 2, 1);
}

/* Lower goes first. */
struct standing {
    const struct user *user;
    uint64_t user_ns, flow_ns;
};

/* Floors are kept less MOST_CREDIT_NS, so that all of them can start at 0. */
static struct standing standing_of(const struct shares *shares, const struct flow *flow)
{
    const struct user *user = account_of(flow)->user;
    const uint64_t flow_ns = MAX(READ(flow->virtual_ns), READ(user->flows_floor_ns)) +
                             (flow->rank == RANK_URGENT ? 0 : scaled(shares, HEAD_START_NS));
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
static void raise_floor(const struct shares *shares, _Atomic uint64_t *floor, uint64_t ns,
                        uint64_t less)
{
    if (ns > READ(*floor) + scaled(shares, less + MILLISECOND))
        atomic_store_explicit(floor, ns - scaled(shares, less), memory_order_relaxed);
}

static void note_turn(struct shares *shares, struct flow *flow)
{
    const struct standing standing = standing_of(shares, flow);
    raise_floor(shares, &shares->users_floor_ns, standing.user_ns, MOST_CREDIT_NS);
    raise_floor(shares, &account_of(flow)->user->flows_floor_ns, standing.flow_ns,
                MOST_CREDIT_NS + HEAD_START_NS);
}

static void advance(const struct shares *shares, _Atomic uint64_t *time, uint64_t floor,
                    uint64_t ns)
{
    const uint64_t ceiling = floor + scaled(shares, MOST_DEBT_NS);
    uint64_t old = READ(*time);
    while (!atomic_compare_exchange_weak_explicit(time, &old, MIN(MAX(old, floor) + ns, ceiling),
                                                  memory_order_relaxed, memory_order_relaxed))
        continue;
}

void shares_charge(struct shares *shares, struct flow *flow, uint64_t ns)
{
    struct user *user = account_of(flow)->user;
    const uint64_t spent = atomic_fetch_add_explicit(&flow->spent_ns, ns, memory_order_relaxed);
    const uint64_t steps = divide_up(spent + ns, USER_STEP_NS) - divide_up(spent, USER_STEP_NS);
    if (steps)
        advance(shares, &user->virtual_ns, READ(shares->users_floor_ns),
                steps * USER_STEP_NS * USER_COST);
    advance(shares, &flow->virtual_ns, READ(user->flows_floor_ns), ns * cost_of_rank[flow->rank]);
}

/* With a stray for every seat, it has the CPUs' worth already; and more flows must not help. */
bool shares_is_runnable(const struct shares *shares, const struct flow *flow)
{
    if (task_queue_has_task(&flow->paused))
        return true;
    return (task_queue_has_task(&flow->tasks) ||
            (flow_next_slot(flow) && !atomic_load(&account_of(flow)->closed))) &&
           atomic_load(&flow->evicted) < *shares->seat_count &&
           atomic_load(&account_of(flow)->user->evicted) < MOST_EVICTED * *shares->seat_count;
}

/* Whether the ring's next job has a waiter on another seat's CPU. The client may be lying. */
static bool has_distant_waiter(const struct flow *flow, uint32_t seat)
{
    const struct slot *slot = flow_next_slot(flow);
    const uint32_t waiter = slot ? READ(slot->waiter_seat) : NO_SEAT;
    return waiter != seat && waiter != NO_SEAT;
}

/* The index of the `i`th flow in a look, for i below SCAN_SIZE and the view's count. */
static uint32_t cursor_next(struct flow_cursor *cursor, const struct watch_view *view, uint32_t i)
{
    if (view->count <= SCAN_SIZE || i < SCAN_TOP)
        return i;
    return (i == SCAN_TOP ? cursor->best_seen : cursor->next++) % view->count;
}

bool shares_has_runnable(const struct shares *shares, struct flow_cursor *cursor)
{
    const struct watch_view *view = cursor->view;
    for (uint32_t i = 0; view && i < view->count; i++) {
        if (shares_is_runnable(shares, view->flows[i])) {
            cursor->next = i;
            return true;
        }
    }
    return false;
}

struct flow *shares_choose(struct shares *shares, struct flow_cursor *cursor, uint32_t seat)
{
    const struct watch_view *view = cursor->view;
    if (!view || view->count == 1)
        return view && shares_is_runnable(shares, view->flows[0]) ? view->flows[0] : NULL;
    uint32_t best = UINT32_MAX;
    struct standing best_standing = { 0 };
    const bool sees_all = !cursor->has_begun;
    cursor->has_begun = true;
    for (uint32_t i = 0; i < view->count && (i < SCAN_SIZE || sees_all); i++) {
        const uint32_t index = sees_all ? i : cursor_next(cursor, view, i);
        const struct flow *flow = view->flows[index];
        if (!shares_is_runnable(shares, flow))
            continue;
        struct standing standing = standing_of(shares, flow);
        if (has_distant_waiter(flow, seat))
            standing.flow_ns += DISTANCE_NS;
        if (best == UINT32_MAX || precedes(standing, best_standing)) {
            best = index;
            best_standing = standing;
        }
    }
    if (best == UINT32_MAX)
        return NULL;
    if (view->count > SCAN_SIZE &&
        !shares_yields_to(shares, view->flows[best], view->flows[cursor->best_seen % view->count]))
        cursor->best_seen = best;
    note_turn(shares, view->flows[best]);
    return view->flows[best];
}

bool shares_yields_to(const struct shares *shares, const struct flow *flow,
                      const struct flow *rival)
{
    return precedes(standing_of(shares, rival), standing_of(shares, flow));
}

bool shares_is_outranked(struct shares *shares, struct flow_cursor *cursor, struct flow *flow,
                         enum rank least_rank)
{
    const struct watch_view *view = cursor->view;
    if (!view)
        return false;
    for (uint32_t i = 0; i < MIN(view->count, SCAN_SIZE) && view->flows[i]->rank >= least_rank;
         i++) {
        const uint32_t index = cursor_next(cursor, view, i);
        const struct flow *rival = view->flows[index];
        if (rival->rank >= least_rank && shares_is_runnable(shares, rival) &&
            shares_yields_to(shares, flow, rival)) {
            if (i > SCAN_TOP) /* So that the look which follows has it too. */
                cursor->next = index;
            return true;
        }
    }
    if (least_rank == RANK_BATCH && view->count > 1)
        note_turn(shares, flow);
    return false;
}
