#include "wsrun/openmp/barrier.h"

#include "wsrun/openmp/tasks/task.h"
#include "wsrun/openmp/teams/entry.h"

/* A larger team spins on another cache line than the one that its arrivals write. */
#define NEAR_TEAM_SIZE 4

/* What the compiler passes for the construct that is cancelled. */
enum {
    CANCEL_PARALLEL = 1,
    CANCEL_LOOP = 2,
    CANCEL_SECTIONS = 4,
    CANCEL_TASKGROUP = 8,
};

static _Atomic uint32_t *releases_of(const struct team_member *self)
{
    return self->size <= NEAR_TEAM_SIZE ? &self->team->near_releases : &self->team->far_releases;
}

static bool is_released(void *argument)
{
    const struct team_member *self = argument;
    return atomic_load(releases_of(self)) == self->barriers ||
           (self->allows_cancellation && atomic_load(&self->team->is_cancelled));
}

static bool has_no_tasks(void *team)
{
    return !atomic_load(&((struct team *)team)->unfinished);
}

void barrier_await_tasks(struct team_member *self)
{
    struct team *team = self->team;
    if (!atomic_load(&team->has_tasks) || has_no_tasks(team))
        return;
    atomic_store(&team->closer, self->own_member);
    task_pool_wait(self, ANY_TASK, has_no_tasks, team);
    atomic_store(&team->closer, NULL);
}

/*
 * The last member to arrive ends the barrier. A member that has cancelled the region never arrives,
 * so no barrier ends after that, and each member leaves by itself.
 */
bool barrier_wait(struct team_member *self)
{
    struct team *team = self->team;
    struct member *member = self->own_member;
    if (self->allows_cancellation && atomic_load(&team->is_cancelled))
        return true;
    const uint32_t target = ++self->barriers * self->size;
    const uint32_t count = team_arrive(self, ARRIVAL_AT_BARRIER);
    if (count && atomic_fetch_add(&team->arrivals, count) + count == target) {
        barrier_await_tasks(self);
        if (self->allows_cancellation)
            atomic_store(&team->is_work_cancelled, false);
        atomic_store(releases_of(self), self->barriers);
        team_wake(self);
    } else {
        task_pool_wait(self, ANY_TASK, is_released, self);
    }
    if (member_keeps_first_waiting(member))
        member_yield(member);
    member_checkpoint(member, CHECKPOINT_OTHER);
    return self->allows_cancellation && atomic_load(releases_of(self)) != self->barriers;
}

ENTRY bool GOMP_barrier_cancel(void)
{
    return barrier_wait(task_current()->self);
}
ALIAS(GOMP_loop_end_cancel, GOMP_barrier_cancel);
ALIAS(GOMP_sections_end_cancel, GOMP_barrier_cancel);

ENTRY void GOMP_barrier(void)
{
    barrier_wait(task_current()->self);
}
ALIAS(GOMP_loop_end, GOMP_barrier);
ALIAS(GOMP_sections_end, GOMP_barrier);

ENTRY bool GOMP_cancellation_point(int construct)
{
    const struct omp_task *task = task_current();
    const struct team *team = task->self->team;
    if (!task->self->allows_cancellation)
        return false;
    if (construct & (CANCEL_LOOP | CANCEL_SECTIONS))
        return atomic_load(&team->is_work_cancelled);
    return task_is_cancelled(team, construct & CANCEL_TASKGROUP ? task->group : NULL);
}

ENTRY bool GOMP_cancel(int construct, bool does_cancel)
{
    const struct omp_task *task = task_current();
    struct team *team = task->self->team;
    if (!does_cancel || !task->self->allows_cancellation)
        return GOMP_cancellation_point(construct);
    if (construct & (CANCEL_LOOP | CANCEL_SECTIONS)) {
        atomic_store(&team->is_work_cancelled, true);
    } else if (construct & CANCEL_PARALLEL) {
        atomic_store(&team->is_cancelled, true);
        team_wake(task->self);
    } else if (task->group) {
        struct task_group *group = task->group;
        atomic_store(&(group->copies && group->outer ? group->outer : group)->is_cancelled, true);
    }
    return true;
}
