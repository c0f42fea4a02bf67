/* What runs on a home here keeps to the rule of ready.h, and uses no thread-local storage. */
#include "wsrun/members/carrier.h"

#include "wsrun/members/ready.h"

__thread struct member *current_member __attribute__((tls_model("initial-exec")));

void carrier_init(struct carrier *carrier)
{
    carrier->context.thread_pointer = context_thread_pointer();
    carrier->tid = gettid();
    pthread_getcpuclockid(pthread_self(), &carrier->clock);
}

void carrier_take_up(struct carrier *carrier, struct member *member)
{
    static const _Atomic uint32_t constant;
    const struct borrower_thread *seat = carrier->seat;
    const uint32_t number = seat ? seat->worker->seat : NO_SEAT;
    const bool is_lent = seat && number < seat->map->count;
    member->loan_word = is_lent ? seat_map_word(seat->map, number) : &constant;
    member->loan_value = is_lent ? atomic_load(&seat->borrower->loans.seats[number].granted) : 0;
    member->is_guest = carrier == &member->group->first.home && !member_is_first(member);

    const uint32_t runs = atomic_load_explicit(&carrier->runs, memory_order_relaxed);
    atomic_store_explicit(&carrier->runs, runs + 1, memory_order_relaxed);
    atomic_store_explicit(&member->carrier, carrier, memory_order_release);
}

/* W3. Returns false if the member has been woken already. */
static bool park(struct member *member)
{
    return atomic_compare_exchange_strong(&member->state, &(uint32_t){ MEMBER_WAITING },
                                          MEMBER_PARKED);
}

/* Sends on the member that has left, now that its context has been saved. Returns why it left. */
static enum departure send_on(struct carrier *carrier)
{
    struct member *member = carrier->departed;
    const enum departure departure = member->departure;
    carrier->departed = NULL;
    atomic_store_explicit(&member->carrier, NULL, memory_order_release);
    if (departure == DEPARTURE_HOME)
        home_call(&member->home, member);
    else if (departure == DEPARTURE_YIELD || (departure == DEPARTURE_WAIT && !park(member)))
        ready_add(member);
    return departure;
}

enum departure carrier_run(struct carrier *carrier, struct member *member)
{
    carrier_take_up(carrier, member);
    context_switch(&carrier->context, &member->context);
    return send_on(carrier);
}

void carrier_arrive(struct member *self)
{
    struct carrier *carrier = member_carrier(self);
    if (carrier->departed)
        send_on(carrier);
}

static struct member *find_member(struct carrier *home, struct member_group *group)
{
    struct member *member =
        atomic_load(&home->called) ? atomic_exchange(&home->called, NULL) : NULL;
    return member || !group ? member : ready_take(group, NULL);
}

/*
 * The program's thread has no loan to check between members. So a member that waits there switches
 * straight to the next, which halves the switches of a team in a crowd.
 */
static const struct context *choose_successor(struct carrier *carrier, const struct member *self)
{
    if (self->departure != DEPARTURE_WAIT || carrier != &self->group->first.home)
        return &carrier->context;
    struct member *next = find_member(carrier, self->group);
    if (!next)
        return &carrier->context;
    carrier_take_up(carrier, next);
    return &next->context;
}

void carrier_leave(struct member *self, enum departure departure)
{
    if (self->is_fiber) {
        struct carrier *carrier = member_carrier(self);
        self->departure = departure;
        carrier->departed = self;
        context_switch(&self->context, choose_successor(carrier, self));
        carrier_arrive(self);
    } else if (departure == DEPARTURE_WAIT && park(self)) {
        atomic_store_explicit(&self->carrier, NULL, memory_order_release);
        home_await(&self->home, NULL);
        carrier_take_up(&self->home, self);
    }
}

struct member *home_await(struct carrier *home, struct member_group *group)
{
    struct member *member;
    while (!(member = find_member(home, group)) && !atomic_load(&home->must_end)) {
        atomic_store(&home->is_asleep, 1); /* C3 */
        if (!atomic_load(&home->called) && !atomic_load(&home->must_end) &&
            !(group && ready_has_any(group)))
            context_sleep(&home->is_asleep, 1);
        atomic_store(&home->is_asleep, 0);
    }
    return member;
}

void home_serve(struct carrier *home)
{
    for (struct member *member; (member = home_await(home, NULL));)
        if (carrier_run(home, member) == DEPARTURE_END)
            return;
}

static void spin_for_member(const struct carrier *home, const struct member_group *group)
{
    for (uint64_t start = 0; !atomic_load(&home->called) && !group_has_ready(group);) {
        const uint64_t now = now_ns();
        start = start ? start : now;
        if (now - start >= atomic_load_explicit(&group->pool->spin_ns, memory_order_relaxed))
            return;
    }
}

/* The first member has the home whenever it can run, unless it has just yielded. */
void first_home_main(void *argument)
{
    struct member_group *group = argument;
    struct carrier *home = &group->first.home;
    for (struct member *member = &group->first;;) {
        carrier_take_up(home, member);
        context_switch(&home->context, &member->context);
        const bool was_first = home->departed == &group->first;
        const bool has_yielded = send_on(home) == DEPARTURE_YIELD;
        if (!was_first)
            spin_for_member(home, group); /* The first member spins before it leaves. */
        if (!was_first || !has_yielded || !(member = ready_take(group, NULL)))
            member = home_await(home, group);
    }
}
