#include "wsrun/members/ready.h"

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

static bool enqueue(struct member *member)
{
    struct member_group *group = member->group;
    HOLD_LOCK(&group->lock);
    if (atomic_load(&group->is_at_home))
        return false;
    list_append(&group->ready, &member->ready_link);
    count_ready(group, 1);
    return true;
}

void ready_add(struct member *member)
{
    struct member_group *group = member->group;
    if (member_is_first(member))
        home_call(home_of_first(group), member);
    else if (member->is_fiber && !atomic_load(&group->is_at_home) && enqueue(member))
        home_wake(&group->first.home);
    else
        home_call(&member->home, member);
}

/* `preferred` is only compared, since it may have been freed. */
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
    HOLD_LOCK(&group->lock);
    return dequeue(group, preferred);
}

void ready_send_home(struct member_group *group)
{
    HOLD_LOCK(&group->lock);
    atomic_store(&group->is_at_home, true);
    for (struct member *member; (member = dequeue(group, NULL));)
        home_call(&member->home, member);
}
