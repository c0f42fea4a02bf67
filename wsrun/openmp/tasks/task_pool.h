/*
 * Where a team's tasks wait until a member runs them: on their creator's deque, or in a list that
 * the team shares. A member that waits inside a task may run only that task's descendants, or else
 * it could deadlock on a lock that the task holds. A member at a barrier may run any.
 */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* Stands in for a task's id where any task may be run. */
#define ANY_TASK UINT64_MAX

/* What the pool knows of a task. */
struct queued_task {
    uint64_t parent_id, group_owner_id; /* Two of its ancestors. The second may be 0. */
    int priority;
    struct list link;
    void (*run)(struct queued_task *task, struct team_member *self);
};

/* Returns a number for the task that no other in its team has had. */
static inline uint64_t task_id(struct omp_task *task)
{
    struct team_member *self = task->self;
    return task->id ? task->id : (task->id = ++self->last_id << 20 | self->number);
}

/* Has the members that are waiting look for tasks from now on. Call it before the first is made. */
void task_pool_open(struct team_member *self);

/* Queues a task that can run. `self` is the calling member, or NULL if it may be in another team.
 */
void task_pool_add(struct team *team, struct team_member *self, struct queued_task *task);

/* The slow part of task_pool_wait(). */
void task_pool_help(struct team_member *self, uint64_t wanted, wait_condition *is_over,
                    void *argument);

struct idle_wait {
    const struct team *team;
    wait_condition *is_over;
    void *argument;
};

static inline bool is_over_or_has_tasks(void *argument)
{
    const struct idle_wait *wait = argument;
    return wait->is_over(wait->argument) || atomic_load(&wait->team->has_tasks);
}

/*
 * Waits as member_wait() does, and meanwhile runs the tasks that descend from the current one. Its
 * id is `wanted`; or that is ANY_TASK, at a barrier.
 */
static inline __attribute__((always_inline)) void
task_pool_wait(struct team_member *self, uint64_t wanted, wait_condition *is_over, void *argument)
{
    struct idle_wait wait = { self->team, is_over, argument };
    while (!is_over(argument)) {
        if (atomic_load(&self->team->has_tasks))
            task_pool_help(self, wanted, is_over, argument);
        else
            member_wait(self->own_member, is_over_or_has_tasks, &wait);
    }
}
