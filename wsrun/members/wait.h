/* What a running member calls: to wait, to wake others, and to give up its carrier when asked. */
#pragma once

#include "wsrun/members/member.h"

/* How many spins lie between two looks at the clock and at the loan. */
#define SPINS_PER_LOOK 32

/* Whether a wait is over. Its loads must be sequentially consistent, for step W2. */
typedef bool wait_condition(void *argument);

/* What the member is between, at a checkpoint. */
enum checkpoint {
    CHECKPOINT_OTHER, /* It may be polling for what another member has yet to do. */
    CHECKPOINT_CHUNK, /* It is working through a loop, which will end. */
    CHECKPOINT_TASK,  /* It lets other members have a turn here. */
};

/* The slow parts of the inline functions below. */
bool member_may_spin(struct member *self, uint64_t *since_ns);
void member_sleep(struct member *self, wait_condition *is_over, void *argument);
void member_attend(struct member *self, enum checkpoint checkpoint);
bool member_wake_waiting(struct member *member);

/* Spins while the member's carrier has nothing else to run. Returns whether the wait is over. */
static inline bool member_spin(struct member *self, wait_condition *is_over, void *argument)
{
    uint64_t since_ns = 0;
    for (unsigned spins = 1; !is_over(argument); spins++) {
        if (self->is_guest || group_has_ready(self->group) ||
            (spins % SPINS_PER_LOOK == 0 && !member_may_spin(self, &since_ns)))
            return false;
        context_relax();
    }
    return true;
}

/*
 * Waits until the condition holds. Whoever makes it hold must do so with a sequentially consistent
 * store, and then call member_wake().
 */
static inline void member_wait(struct member *self, wait_condition *is_over, void *argument)
{
    while (!member_spin(self, is_over, argument))
        member_sleep(self, is_over, argument);
}

/* Has a member check its condition again (W4). Returns whether it had stopped spinning. */
static inline bool member_wake(struct member *member)
{
    return atomic_load(&member->state) != MEMBER_RUNNING && member_wake_waiting(member);
}

/* Members of one group that have been woken, and have yet to be queued. Zeroed, it is empty. */
struct wake_batch {
    struct member *first, *last;
};

/* These two do what member_wake() does for many members, but take the group's lock only once. */
static inline void wake_batch_add(struct wake_batch *batch, struct member *member)
{
    if (atomic_load(&member->state) == MEMBER_RUNNING)
        return;
    if (member_is_first(member) || !member->is_fiber) {
        member_wake_waiting(member);
    } else if (atomic_exchange(&member->state, MEMBER_RUNNING) == MEMBER_PARKED) { /* W5 */
        member->next_woken = NULL;
        *(batch->last ? &batch->last->next_woken : &batch->first) = member;
        batch->last = member;
    }
}

void wake_batch_end(const struct wake_batch *batch);

/* Lets the member be moved or held back, if its seat has been recalled or the watchdog asks. */
static inline void member_checkpoint(struct member *self, enum checkpoint checkpoint)
{
    /* Both loads are relaxed, since a request that is missed is seen at a later checkpoint. */
    if (__builtin_expect(
            atomic_load_explicit(&self->group->alerts, memory_order_relaxed) != self->seen_alerts ||
                atomic_load_explicit(self->loan_word, memory_order_relaxed) != self->loan_value,
            0))
        member_attend(self, checkpoint);
}

/* Lets a member that is waiting for a carrier run first. Returns false if there is none. */
bool member_yield(struct member *self);

/* Whether the member is on the program's own thread, and the first member wants that back. */
static inline bool member_keeps_first_waiting(const struct member *self)
{
    return self->is_guest && atomic_load(&self->group->first.home.called);
}

/* Whether the member is anything but the program's own thread, going about its serial code. */
static inline bool member_is_engaged(const struct member *self)
{
    return !member_is_first(self) || atomic_load(&self->group->region);
}

/* Whether the member is at home although its group has other carriers for it. */
bool member_needs_seat(const struct member *self);

/* Moves the member to its own kernel thread, where it stays until it next waits. Accepts NULL. */
void member_go_home(struct member *self);
