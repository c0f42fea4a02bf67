#include "wsrun/members/wait.h"

#include "wsrun/members/carrier.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/seats.h"

/* A home cannot offer the members that it has queued, so the next member that runs does. */
static void leave(struct member *self, enum departure departure)
{
    KEEP_ERRNO;
    carrier_leave(self, departure);
    seats_offer(self->group);
}

/* Whether a member should stay on its seat, although other groups may be waiting for one. */
static bool may_keep_seat(struct member *self, struct borrower_thread *seat, uint64_t now)
{
    KEEP_ERRNO;
    return seats_may_stay(self->group, seat, now) &&
           (!atomic_load(&seat->borrower->ready_ranks) || atomic_load(&self->group->is_offered));
}

/* A member that is at home has no seat, so it spins only if each of its group could have one. */
static bool may_spin_at_home(const struct member *self)
{
    const struct member_group *group = self->group;
    if (self->is_fiber && !atomic_load(&group->is_at_home))
        return member_is_first(self);
    return atomic_load_explicit(&group->size, memory_order_relaxed) <=
           atomic_load_explicit(&group->pool->limit, memory_order_relaxed);
}

bool member_may_spin(struct member *self, uint64_t *since_ns)
{
    const uint64_t now = now_ns();
    struct borrower_thread *seat = member_carrier(self)->seat;
    if (!*since_ns)
        *since_ns = now;
    return (seat ? may_keep_seat(self, seat, now) : may_spin_at_home(self)) &&
           now - *since_ns <
               atomic_load_explicit(&self->group->pool->spin_ns, memory_order_relaxed);
}

void member_sleep(struct member *self, wait_condition *is_over, void *argument)
{
    atomic_store(&self->state, MEMBER_WAITING); /* W1 */
    if (is_over(argument))                      /* W2 */
        atomic_store(&self->state, MEMBER_RUNNING);
    else
        leave(self, DEPARTURE_WAIT);
}

bool member_wake_waiting(struct member *member)
{
    const uint32_t state = atomic_exchange(&member->state, MEMBER_RUNNING); /* W5 */
    if (state == MEMBER_PARKED) {
        struct member_group *group = member->group; /* It may change once the member runs. */
        ready_add(member);
        seats_offer(group);
    }
    return state != MEMBER_RUNNING;
}

void wake_batch_end(const struct wake_batch *batch)
{
    struct member_group *group = batch->first ? batch->first->group : NULL;
    if (!group)
        return;
    ready_add_all(group, batch->first);
    seats_offer(group);
}

bool member_yield(struct member *self)
{
    const struct carrier *carrier = member_carrier(self);
    const bool is_shared = carrier->seat || carrier == &self->group->first.home;
    if (!is_shared || !(group_has_ready(self->group) || member_keeps_first_waiting(self)) ||
        !member_is_engaged(self))
        return false;
    leave(self, DEPARTURE_YIELD);
    return true;
}

bool member_needs_seat(const struct member *self)
{
    const struct member_group *group = self->group;
    return self->is_fiber && !member_is_first(self) && member_carrier(self) == &self->home &&
           !atomic_load(&group->is_at_home) &&
           (atomic_load(&group->region) || seats_have_room(group));
}

void member_attend(struct member *self, enum checkpoint checkpoint)
{
    struct member_group *group = self->group;
    struct borrower_thread *seat = member_carrier(self)->seat;
    self->seen_alerts = atomic_load(&group->alerts);
    if (checkpoint == CHECKPOINT_CHUNK)
        atomic_fetch_add_explicit(&group->progress, 1, memory_order_relaxed);
    if (member_is_first(self)) {
        seats_count_caller(group, atomic_load(&group->region));
        atomic_store_explicit(&group->cpu, sched_getcpu(), memory_order_relaxed);
    }

    if (member_needs_seat(self) || (seat && !may_keep_seat(self, seat, now_ns())))
        leave(self, DEPARTURE_YIELD);
    else if (checkpoint == CHECKPOINT_TASK || member_keeps_first_waiting(self))
        member_yield(self);
    if (!member_carrier(self)->seat && atomic_load(&group->region))
        seats_await_turn(group);
}

void member_go_home(struct member *self)
{
    while (self && member_carrier(self) != &self->home) /* The watchdog may divert the first. */
        leave(self, DEPARTURE_HOME);
}
