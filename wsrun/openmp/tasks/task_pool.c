/*
 * A member that takes a task from elsewhere, with its own deque empty, *serves* that task's
 * ancestors until its deque is empty again. All that it queues meanwhile descends from them, so a
 * member that waits in one of them may steal from it. The serial changes with what is served, and
 * a steal succeeds only if the serial has not.
 *
 * A member that has finished a region may still be looking for tasks when the next begins. It must
 * not take that region's, so its steals are checked against the team's epoch in the same way.
 */
#include "wsrun/openmp/tasks/task_pool.h"

#include "wsrun/members/seats.h"

struct search {
    struct team_member *self;
    uint64_t wanted;
    wait_condition *is_over;
    void *argument;
};

static bool matches(uint64_t wanted, uint64_t parent_id, uint64_t group_owner_id)
{
    return wanted == ANY_TASK || wanted == parent_id || wanted == group_owner_id;
}

static bool serves(const struct team_member *victim, uint64_t wanted)
{
    return matches(wanted, atomic_load(&victim->served_parent), atomic_load(&victim->served_group));
}

void task_pool_open(struct team_member *self)
{
    if (!atomic_load(&self->team->has_tasks) && !atomic_exchange(&self->team->has_tasks, true))
        team_wake(self);
}

/* Wakes a member that may steal from `self`. The first comes last, as it cannot take any seat. */
static void wake_thief(struct team_member *self)
{
    const struct team *team = self->team;
    for (uint32_t number = atomic_load(&team->idle) ? self->size : 0; number-- > 0;) {
        const struct team_member *other = team_member_at(team, number);
        const uint64_t wanted = atomic_load(&other->wanted);
        if (wanted && serves(self, wanted) && member_wake(other->member))
            break;
    }
    struct member *member = self->own_member;
    if (member_keeps_first_waiting(member) && seats_have_room(member->group))
        member_yield(member);
}

/* The list is in order of priority. Most tasks belong at its end, so the search starts there. */
static void add_shared(struct team *team, struct queued_task *task)
{
    const uint32_t size = (uint32_t)atomic_load(&team->start);
    HOLD_LOCK(&team->shared_lock);
    struct list *next = &team->shared;
    const struct queued_task *first = CONTAINER_OF(next->next, struct queued_task, link);
    if (!list_is_empty(next) && first->priority < task->priority)
        next = next->next;
    while (next->prev != &team->shared &&
           CONTAINER_OF(next->prev, struct queued_task, link)->priority < task->priority)
        next = next->prev;
    list_append(next, &task->link);
    atomic_fetch_add(&team->shared_count, 1);
    for (uint32_t number = 0; number < size; number++) {
        const struct team_member *other = team_member_at(team, number);
        const uint64_t wanted = atomic_load(&other->wanted);
        if (wanted && matches(wanted, task->parent_id, task->group_owner_id))
            member_wake(other->member);
    }
}

void task_pool_add(struct team *team, struct team_member *self, struct queued_task *task)
{
    if (self && !task->priority && deque_push(&self->deque, task) == 0)
        wake_thief(self);
    else
        add_shared(team, task);
}

static bool is_in_region(const struct team_member *self)
{
    return atomic_load(&self->team->epoch) == self->epoch;
}

/* Returns the first shared task that the member may run, and takes that if it `takes`. */
static struct queued_task *find_shared(const struct search *search, bool takes)
{
    struct team *team = search->self->team;
    if (!atomic_load(&team->shared_count))
        return NULL;
    HOLD_LOCK(&team->shared_lock);
    list_for_each(struct queued_task, task, &team->shared, link) {
        if (!is_in_region(search->self) ||
            !matches(search->wanted, task->parent_id, task->group_owner_id))
            continue;
        if (takes) {
            list_unlink(&task->link);
            atomic_fetch_sub(&team->shared_count, 1);
        }
        return task;
    }
    return NULL;
}

static struct team_member *victim_at(const struct team_member *self, uint32_t distance)
{
    const uint32_t number = self->number + distance;
    return team_member_at(self->team, number < self->size ? number : number - self->size);
}

static struct queued_task *steal(const struct search *search)
{
    struct team_member *self = search->self;
    for (uint32_t distance = 1; distance < self->size; distance++) {
        struct team_member *victim = victim_at(self, distance);
        struct queued_task *task = NULL;
        if (search->wanted == ANY_TASK) {
            task = deque_steal(&victim->deque, &self->team->epoch, self->epoch);
        } else {
            const uint32_t serial = atomic_load(&victim->served_serial);
            if (serves(victim, search->wanted))
                task = deque_steal(&victim->deque, &victim->served_serial, serial);
        }
        if (task)
            return task;
    }
    return NULL;
}

static bool is_over_or_has_task(void *argument)
{
    const struct search *search = argument;
    if (search->is_over(search->argument))
        return true;
    if (!is_in_region(search->self))
        return false;
    for (uint32_t distance = 1; distance < search->self->size; distance++) {
        const struct team_member *victim = victim_at(search->self, distance);
        if (!deque_is_empty(&victim->deque) && serves(victim, search->wanted))
            return true;
    }
    return find_shared(search, false);
}

static void await_task(struct search *search)
{
    struct team_member *self = search->self;
    atomic_store(&self->wanted, search->wanted);
    atomic_fetch_add(&self->team->idle, 1);
    member_wait(self->own_member, is_over_or_has_task, search);
    atomic_fetch_sub(&self->team->idle, 1);
    atomic_store(&self->wanted, 0);
}

static struct queued_task *pop(struct team_member *self)
{
    /* Relaxed: the owner reads its own write. */
    const int64_t bottom = atomic_load_explicit(&self->deque.bottom, memory_order_relaxed);
    return bottom > current_task->mark ? deque_pop(&self->deque) : NULL;
}

static void serve(struct team_member *self, uint64_t parent_id, uint64_t group_owner_id)
{
    /* Release: a thief that sees the new serial, or a task that is queued later, sees these. */
    atomic_store_explicit(&self->served_parent, parent_id, memory_order_release);
    atomic_store_explicit(&self->served_group, group_owner_id, memory_order_release);
    atomic_fetch_add(&self->served_serial, 1);
}

static void run_taken(struct team_member *self, struct queued_task *task)
{
    if (!deque_is_empty(&self->deque)) {
        task->run(task, self);
        return;
    }
    const uint64_t parent_id = self->served_parent, group_owner_id = self->served_group;
    serve(self, task->parent_id, task->group_owner_id);
    for (; task; task = deque_pop(&self->deque))
        task->run(task, self);
    serve(self, parent_id, group_owner_id);
}

/* The shared list may be long, so it comes before the deque only if there are priorities. */
void task_pool_help(struct team_member *self, uint64_t wanted, wait_condition *is_over,
                    void *argument)
{
    struct search search = { self, wanted, is_over, argument };
    const bool has_priorities = self->team->settings->max_task_priority;
    do {
        struct queued_task *task = has_priorities ? find_shared(&search, true) : NULL;
        if (!task && (task = pop(self)))
            task->run(task, self);
        else if (!task && !(task = find_shared(&search, true)) && !(task = steal(&search)))
            await_task(&search);
        else if (wanted == ANY_TASK && self->size > 1 && is_over(argument))
            add_shared(self->team, task); /* It may be from after the barrier, which has ended. */
        else
            run_taken(self, task);
    } while (!is_over(argument));
}
