#include "daemon/share/shares.h"

/*
 * The virtual cost of a nanosecond. The ranks' weights are 1:4:16, and a user of the usual weight
 * weighs as much as a normal flow.
 */
static const uint64_t cost_of_rank[RANK_COUNT] = { 16, 4, 1 };

/*
 * The next three margins are in virtual time, for a pool of two seats. See scaled().
 *
 * The first is the most credit that waiting or being idle can earn. It has to cover a rival's turn
 * of a whole loan on every seat, or a flow would lose what it is owed for that turn.
 */
#define MOST_CREDIT_NS (40 * MILLISECOND)
#define MOST_DEBT_NS   SECOND /* How far a time may run ahead of its floor. */
/* Urgent work goes first until it has had this much more than its share. */
#define HEAD_START_NS (16 * MILLISECOND)

/*
 * A flow loses this much against its user's other flows if its next job's waiter sleeps on another
 * seat's CPU. Waking a thread on another CPU costs several times more, so the job is better left to
 * the seat there.
 */
#define DISTANCE_NS (2 * MILLISECOND)

/* With this many evicted threads for each seat, a user's flows start no more work. */
#define MOST_EVICTED 16

/* A scan covers SCAN_SIZE flows. The first SCAN_TOP of them are always the highest in rank. */
#define SCAN_SIZE 32
#define SCAN_TOP  8

/*
 * A user's time is charged in advance, in steps of this size. Otherwise every worker would write it
 * for every job.
 */
#define USER_STEP_NS (UINT64_C(1) << 18)

#define READ(time) atomic_load_explicit(&(time), memory_order_relaxed)

/*
 * Scales a margin to the pool's size, since many seats may start on a flow before it is charged for
 * any of them.
 */
static uint64_t scaled(const struct shares *shares, uint64_t ns)
{
    return ns * MAX(READ(*shares->seat_count) / 2, 1);
}

/* A flow's claim to a seat. The lower time goes first. */
struct standing {
    const struct user *user;
    uint64_t user_ns, flow_ns;
};

/*
 * A floor is stored with MOST_CREDIT_NS already taken off, and a floor of flows with HEAD_START_NS
 * too, so that times and floors can all start at 0. A flow with a cancelled job goes first, so that
 * the job ends soon.
 */
static struct standing standing_of(const struct shares *shares, const struct flow *flow)
{
    const struct user *user = account_of(flow)->user;
    const uint64_t flow_ns =
        MAX(READ(flow->virtual_ns), READ(user->flows_floor_ns)) +
        (flow_served_rank(flow) == RANK_URGENT ? 0 : scaled(shares, HEAD_START_NS));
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

/* Raises a floor to `ns` minus the margin. It moves in steps, so it is seldom written. */
static void raise_floor(const struct shares *shares, _Atomic uint64_t *floor, uint64_t ns,
                        uint64_t margin)
{
    if (ns > READ(*floor) + scaled(shares, margin + MILLISECOND))
        atomic_store_explicit(floor, ns - scaled(shares, margin), memory_order_relaxed);
}

/* Moves the floors along behind a flow that is getting its turn. */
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
                steps * USER_STEP_NS / USUAL_USER_COST * READ(user->cost) *
                    cost_of_rank[RANK_NORMAL]);
    advance(shares, &flow->virtual_ns, READ(user->flows_floor_ns),
            ns * cost_of_rank[flow_served_rank(flow)]);
}

bool shares_has_work(const struct shares *shares, const struct flow *flow, uint32_t seat)
{
    return task_queue_has_task(&flow->tasks) ||
           ((flow_next_slot(flow) ||
             (flow_wants_loan(flow, seat) && pool_status_is_open(shares->status))) &&
            !atomic_load(&account_of(flow)->closed));
}

/*
 * Whether the flow could run once `leaving`, which may be NULL, has given up a seat.
 *
 * A flow that has an evicted thread for every seat already has the whole pool's worth of CPU time,
 * so it starts no more work. Its user has a limit too, so that opening more flows does not help.
 */
static bool is_runnable_after(const struct shares *shares, const struct flow *flow, uint32_t seat,
                              const struct account *leaving)
{
    if (task_queue_has_task(&flow->paused))
        return account_may_have_seat(account_of(flow), leaving);
    return shares_has_work(shares, flow, seat) &&
           account_may_have_seat(account_of(flow), leaving) &&
           atomic_load(&flow->evicted) < *shares->seat_count &&
           atomic_load(&account_of(flow)->user->evicted) < MOST_EVICTED * *shares->seat_count;
}

bool shares_is_runnable(const struct shares *shares, const struct flow *flow, uint32_t seat)
{
    return is_runnable_after(shares, flow, seat, NULL);
}

/* Whether the ring's next job has a waiter on another seat's CPU. The client may be lying. */
static bool has_distant_waiter(const struct flow *flow, uint32_t seat)
{
    const struct slot *slot = flow_next_slot(flow);
    const uint32_t waiter = slot ? READ(slot->waiter_seat) : NO_SEAT;
    return waiter != seat && waiter != NO_SEAT;
}

/* Returns the index of a scan's `i`th flow. `i` is below both SCAN_SIZE and the view's count. */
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
        if (shares_is_runnable(shares, view->flows[i], cursor->seat)) {
            cursor->next = i;
            return true;
        }
    }
    return false;
}

struct flow *shares_choose(struct shares *shares, struct flow_cursor *cursor)
{
    const uint32_t seat = cursor->seat;
    const struct watch_view *view = cursor->view;
    if (!view || view->count == 1)
        return view && shares_is_runnable(shares, view->flows[0], seat) ? view->flows[0] : NULL;
    uint32_t best = UINT32_MAX;
    struct standing best_standing = { 0 };
    const bool sees_all = !cursor->has_begun;
    cursor->has_begun = true;
    for (uint32_t i = 0; i < view->count && (i < SCAN_SIZE || sees_all); i++) {
        const uint32_t index = sees_all ? i : cursor_next(cursor, view, i);
        const struct flow *flow = view->flows[index];
        if (!shares_is_runnable(shares, flow, seat))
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
    for (uint32_t i = 0;
         i < MIN(view->count, SCAN_SIZE) && flow_served_rank(view->flows[i]) >= least_rank; i++) {
        const uint32_t index = cursor_next(cursor, view, i);
        const struct flow *rival = view->flows[index];
        if (flow_served_rank(rival) >= least_rank &&
            is_runnable_after(shares, rival, cursor->seat, account_of(flow)) &&
            shares_yields_to(shares, flow, rival)) {
            if (i > SCAN_TOP) /* The next scan must include this rival too. */
                cursor->next = index;
            return true;
        }
    }
    if (least_rank == RANK_BATCH && view->count > 1)
        note_turn(shares, flow);
    return false;
}

enum rank shares_highest_runnable(const struct shares *shares, const struct flow_cursor *cursor,
                                  enum rank least_rank)
{
    const struct watch_view *view = cursor->view;
    const uint32_t count = view ? MIN(view->count, SCAN_SIZE) : 0;
    for (uint32_t i = 0; i < count && flow_served_rank(view->flows[i]) > least_rank; i++)
        if (shares_is_runnable(shares, view->flows[i], cursor->seat))
            return flow_served_rank(view->flows[i]);
    return least_rank;
}
