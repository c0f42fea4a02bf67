#include "wsrun/members/ready.h"

/* The lock is held for a few instructions, so a wait this long means that its holder has no CPU. */
#define SPINS_BEFORE_SLEEP 200

/* A mutex would cost as much as the rest of a switch between members. */
static void lock(struct member_group *group)
{
    for (unsigned spins = 1; atomic_exchange_explicit(&group->is_locked, 1, memory_order_acquire);)
        while (atomic_load_explicit(&group->is_locked, memory_order_relaxed))
            spins++ % SPINS_BEFORE_SLEEP ? context_relax() : context_nap(&group->is_locked);
}

static void unlock(struct member_group *group)
{
    atomic_store_explicit(&group->is_locked, 0, memory_order_release);
}

void home_wake(struct carrier *home)
{
    if (atomic_load(&home->is_asleep) && atomic_exchange(&home->is_asleep, 0))
        context_wake(&home->is_asleep);
}

void home_call(struct carrier *home, struct member *member)
{
    atomic_store(&home->called, member);
    home_wake(home);
}

static struct carrier *home_of_first(struct member_group *group)
{
    struct carrier *home = &group->first.home;
    const uint32_t runs = atomic_load_explicit(&home->runs, memory_order_relaxed);
    return atomic_load(&group->displaced_run) == runs ? atomic_load(&group->substitute) : home;
}

/* Changes the count under the lock. C3 takes the lock too, so the store needs no order. */
static void count_ready(struct member_group *group, int change)
{
    const uint32_t count = atomic_load_explicit(&group->ready_count, memory_order_relaxed);
    atomic_store_explicit(&group->ready_count, count + (uint32_t)change, memory_order_relaxed);
}

void ready_add_all(struct member_group *group, struct member *members)
{
    int count = 0;
    lock(group);
    for (; members && !atomic_load(&group->is_at_home); members = members->next_woken, count++)
        list_append(&group->ready, &members->ready_link);
    count_ready(group, count);
    unlock(group);
    if (count)
        home_wake(&group->first.home);
    for (struct member *next; members; members = next) {
        next = members->next_woken;
        home_call(&members->home, members);
    }
}

void ready_add(struct member *member)
{
    member->next_woken = NULL;
    if (member_is_first(member))
        home_call(home_of_first(member->group), member);
    else if (!member->is_fiber)
        home_call(&member->home, member);
    else
        ready_add_all(member->group, member);
}

/* `preferred` is only compared, since it may be another group's by now. */
static struct member *dequeue(struct member_group *group, const struct member *preferred)
{
    struct list *link = group->ready.next;
    for (struct list *other = link; preferred && other != &group->ready; other = other->next)
        if (CONTAINER_OF(other, struct member, ready_link) == preferred)
            link = other;
    if (link == &group->ready)
        return NULL;
    list_unlink(link);
    count_ready(group, -1);
    const uint64_t takes = atomic_load_explicit(&group->takes, memory_order_relaxed);
    atomic_store_explicit(&group->takes, takes + 1, memory_order_relaxed);
    return CONTAINER_OF(link, struct member, ready_link);
}

struct member *ready_take(struct member_group *group, const struct member *preferred)
{
    if (!group_has_ready(group))
        return NULL;
    lock(group);
    struct member *member = dequeue(group, preferred);
    unlock(group);
    return member;
}

bool ready_has_any(struct member_group *group)
{
    lock(group);
    const bool has_any = group_has_ready(group);
    unlock(group);
    return has_any;
}

void ready_send_home(struct member_group *group)
{
    lock(group);
    atomic_store(&group->is_at_home, true);
    unlock(group);
    for (struct member *member; (member = ready_take(group, NULL));)
        home_call(&member->home, member);
}
