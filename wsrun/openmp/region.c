/*
 * A region ends with half a barrier. Each member counts itself as finished, and goes straight on to
 * wait for the next region. It runs this one's tasks meanwhile. Only the first member waits for the
 * others.
 */
#include "wsrun/openmp/region.h"

#include "wsrun/openmp/affinity.h"
#include "wsrun/openmp/barrier.h"
#include "wsrun/openmp/tasks/task.h"
#include "wsrun/openmp/tasks/task_reduction.h"
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/work_share.h"

/* Writes a field only if it differs, so that its cache line stays shared among the members. */
#define UPDATE(field, value)                                                                       \
    do {                                                                                           \
        if ((field) != (value))                                                                    \
            (field) = (value);                                                                     \
    } while (0)

static void begin(struct team_member *self, uint64_t start)
{
    team_member_begin(self, start);
    if (self->team->settings->displays_affinity && self->team->level)
        affinity_display_if_changed(self);
}

static void end_implicit_task(struct team_member *self)
{
    if (self->implicit.children)
        task_release_children(&self->implicit);
}

static bool has_next_region(void *argument)
{
    const struct team_member *self = argument;
    const uint64_t start = atomic_load(&self->team->start);
    return start >> 32 != self->epoch && self->number < (uint32_t)start;
}

/* A member is first woken for a region, or to end. */
static void member_main(void *argument)
{
    struct team_member *self = argument;
    struct team *team = self->team;
    for (; team->body; task_pool_wait(self, ANY_TASK, has_next_region, self)) {
        member_checkpoint(self->own_member, CHECKPOINT_OTHER);
        begin(self, atomic_load(&team->start));
        const uint32_t target = team->finish_target;
        team->body(team->data);
        end_implicit_task(self);
        const uint32_t count = team_arrive(self, ARRIVAL_AT_END);
        if (count && atomic_fetch_add(&team->finished, count) + count == target)
            member_wake(team_member_at(team, 0)->member);
    }
    current_task = NULL;
}

/* Takes up to `wanted` threads from what the limit leaves to an initial team's regions. */
static uint32_t take_threads(struct team *initial, uint32_t limit, uint32_t wanted)
{
    uint32_t extra = atomic_load(&initial->extra_threads), taken;
    do
        taken = extra + 1 < limit ? MIN(wanted, limit - extra - 1) : 0;
    while (!atomic_compare_exchange_weak(&initial->extra_threads, &extra, extra + taken));
    return taken;
}

static uint32_t choose_size(const struct omp_task *task, struct team *team, unsigned asked)
{
    const struct controls *controls = &task->controls;
    const struct team *outer = task->self->team;
    uint32_t size = asked ? asked : controls->num_threads;
    if (outer->active_level >= controls->max_active_levels)
        size = 1;
    if (controls->is_dynamic && size > 1) {
        const uint32_t cpus = (uint32_t)settings_count_cpus();
        size = MIN(size, cpus);
    }
    team->counted = 0;
    if (controls->thread_limit != NO_THREAD_LIMIT && size > 1)
        size = 1 + (team->counted = take_threads(outer->initial, controls->thread_limit, size - 1));
    if (size > MOST_MEMBERS)
        report_fatal("a team of %u threads is over the limit of %d", size, MOST_MEMBERS);
    return size;
}

/* Undoes what the last region left. Only a member that was in that region could have written it. */
static void reset(struct team *team)
{
    /* A cancelled region may have left a barrier that only some members had arrived at. */
    for (uint32_t number = 0; team->is_cancelled && number < team->member_count; number++)
        for (uint32_t level = 0; level < ARRIVAL_LEVELS; level++)
            team_member_at(team, number)->arrived[ARRIVAL_AT_BARRIER][level] = 0;
    UPDATE(team->has_tasks, false);
    UPDATE(team->is_cancelled, false);
    UPDATE(team->is_work_cancelled, false);
    if (team_member_at(team, 0)->barriers || team->settings->allows_cancellation) {
        atomic_store_explicit(&team->arrivals, 0, memory_order_relaxed);
        atomic_store_explicit(&team->near_releases, 0, memory_order_relaxed);
        UPDATE(team->far_releases, 0);
    }
    UPDATE(team->singles, 0);
    UPDATE(team->group, NULL);
    UPDATE(team->combined, NULL);
}

static void set_controls(struct team *team, const struct controls *controls)
{
    if (memcmp(&team->controls, controls, sizeof *controls) != 0)
        team->controls = *controls;
}

struct team *region_prepare(void (*body)(void *), void *data, unsigned asked)
{
    struct omp_task *task = task_current();
    const struct team *outer = task->self->team;
    struct team *team = team_inner(task->self);
    team->outer_task = task;
    team->size = choose_size(task, team, asked);

    struct member_group *group = task->self->own_member->group;
    team->is_outermost = team->size > 1 && !member_is_engaged(task->self->own_member);
    if (team->is_outermost)
        group_begin_region(group, (const void *)body);
    if (team->size > team->member_count)
        team_grow(team, team->size, member_main);

    reset(team);
    UPDATE(team->outer, task->self);
    UPDATE(team->initial, outer->initial);
    UPDATE(team->level, outer->level + 1);
    UPDATE(team->active_level, outer->active_level + (team->size > 1));
    struct controls controls = task->controls;
    if (team->level <= MAX_ACTIVE_LEVELS && team->settings->num_threads[team->level])
        controls.num_threads = team->settings->num_threads[team->level];
    set_controls(team, &controls);
    team->next_body = body;
    team->next_data = data;
    return team;
}

/* The members spin on the line that this writes, so its stores are kept together. */
void region_start(struct team *team)
{
    struct team_member *self = team_member_at(team, 0);
    const uint64_t start = team_start_word(self->epoch + 1, team->size);
    team->next_target += team->size - 1;
    team->body = team->next_body;
    team->data = team->next_data;
    team->finish_target = team->next_target;
    /* Relaxed: the next store publishes it, before any task of the region can be queued. */
    atomic_store_explicit(&team->epoch, self->epoch + 1, memory_order_relaxed);
    atomic_store(&team->start, start);
    begin(self, start);
    team_wake(self);
}

static bool has_finished(void *argument)
{
    const struct team *team = argument;
    return atomic_load(&team->finished) == team->next_target;
}

static void finish(struct team *team)
{
    struct team_member *self = team_member_at(team, 0);
    end_implicit_task(self);
    task_pool_wait(self, ANY_TASK, has_finished, team);
    barrier_await_tasks(self);
    work_share_free_all(team);
}

void region_end(void)
{
    struct team_member *self = current_task->self;
    struct team *team = self->team;
    finish(team);
    current_task = team->outer_task;
    if (team->counted)
        atomic_fetch_sub(&team->initial->extra_threads, team->counted);
    if (team->is_outermost)
        group_end_region(self->own_member->group);
}

struct team *region_start_initial(const struct controls *controls)
{
    struct team *team = region_prepare(NULL, NULL, 1);
    team->outer = NULL;
    team->initial = team;
    team->level = team->active_level = 0;
    team->league_number = 0;
    team->league_size = 1;
    set_controls(team, controls);
    region_start(team);
    return team;
}

ENTRY void GOMP_parallel_start(void (*body)(void *), void *data, unsigned asked)
{
    region_start(region_prepare(body, data, asked));
}

ENTRY void GOMP_parallel_end(void)
{
    region_end();
}

/* The compiler also passes the `proc_bind` clause, which has no effect here. */
ENTRY void GOMP_parallel(void (*body)(void *), void *data, unsigned asked)
{
    region_start(region_prepare(body, data, asked));
    body(data);
    region_end();
}

/* The data starts with the address of the reductions. Returns the team's size. */
ENTRY unsigned GOMP_parallel_reductions(void (*body)(void *), void *data, unsigned asked)
{
    struct team *team = region_prepare(body, data, asked);
    uintptr_t *reductions = *(uintptr_t **)data;
    struct task_group group = { .owner = current_task->self->own_member };
    task_reduction_attach(&group, reductions, task_reduction_allocate(reductions, team->size),
                          team->size);
    team->group = &group;
    region_start(team);
    body(data);
    region_end();
    team->group = NULL;
    return team->size;
}

/* Either kind of pause ends the calling thread's members, and so their `threadprivate` data. */
ENTRY int omp_pause_resource_all(void)
{
    struct team_member *self = task_current()->self;
    if (self->team->outer_task)
        return -1;
    team_free(self->inner);
    self->inner = NULL;
    return 0;
}
ALIAS(omp_pause_resource_all_, omp_pause_resource_all);

ENTRY int omp_pause_resource(int kind, int device)
{
    (void)kind;
    return device == 0 || device == -1 ? omp_pause_resource_all() : -1;
}

ENTRY int omp_pause_resource_(const int *kind, const int *device)
{
    return omp_pause_resource(*kind, *device);
}

__attribute__((constructor)) static void finish_initial_teams(void)
{
    team_on_thread_exit(finish);
}

static bool has_no_shared_tasks(void *team)
{
    return !atomic_load(&((struct team *)team)->shared_count);
}

/* Outside any region, a task that came after a detached one has had no barrier to run at. */
__attribute__((destructor)) static void run_last_tasks(void)
{
    struct team_member *self = current_task ? current_task->self : NULL;
    if (self && !self->team->outer_task && current_task == &self->implicit && !self->number)
        task_pool_wait(self, ANY_TASK, has_no_shared_tasks, self->team);
}
