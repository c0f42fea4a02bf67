#include "wsrun/openmp/tasks/task.h"

#include "wsrun/openmp/tasks/depend.h"
#include "wsrun/openmp/teams/entry.h"

/* A member keeps this many tasks on its deque for thieves, even if nobody seems to need them. */
#define FEW_QUEUED 2

/* A task that has created this many is likely to be feeding the whole team. */
#define PRODUCER_CHILDREN 24

/* Tasks that run at once use the stack, so only this many do so one inside another. */
#define MOST_DEPTH 128

/* The deferred children of one task. It lasts until that task and all of them have ended. */
struct children {
    _Atomic uint64_t references;
    struct member *parent; /* Who runs the parent, and may be waiting. */
    struct depend_table table;
};

/* A task that cannot simply be called. Its copy of the data follows it. */
struct task_record {
    struct queued_task queued;
    void (*body)(void *data);
    void *data;
    struct team *team;
    struct task_group *group;
    struct children *siblings;
    struct depend_node *node;
    struct controls controls;
    uint16_t depth;
    bool is_final, must_run, is_undeferred;
    _Atomic bool is_ready;  /* For an undeferred task: its predecessors have completed. */
    _Atomic uint32_t parts; /* How many of its code and its event have yet to end. */
};

bool task_is_cancelled(const struct team *team, const struct task_group *group)
{
    while (group && !atomic_load(&group->is_cancelled))
        group = group->outer;
    return group || atomic_load(&team->is_cancelled);
}

static void children_unref(struct children *children)
{
    struct member *parent = children->parent;
    const uint64_t left = atomic_fetch_sub(&children->references, 1) - 1;
    if (left == 1)
        member_wake(parent);
    else if (left == 0)
        free(children);
}

void task_release_children(struct omp_task *task)
{
    struct children *children = task->children;
    if (children->table.tree || children->table.all_memory)
        depend_clear(&children->table);
    children_unref(children);
    task->children = NULL;
}

/* Runs a task's code on this stack. */
static inline __attribute__((always_inline)) void
call(struct omp_task *outer, struct omp_task *task, void (*body)(void *), void *data)
{
    struct team_member *self = task->self = outer->self;
    task->children = NULL;
    task->id = 0;
    task->created = 0;
    task->is_explicit = true;
    /* Relaxed: the owner reads its own write. */
    task->mark = atomic_load_explicit(&self->deque.bottom, memory_order_relaxed);
    member_checkpoint(self->own_member, CHECKPOINT_TASK);
    current_task = task;
    body(data);
    current_task = outer;
    if (task->children)
        task_release_children(task);
}

static inline __attribute__((always_inline)) void
call_child(struct omp_task *parent, void (*body)(void *), void *data, bool is_final)
{
    struct omp_task task;
    task.group = parent->group;
    task.controls = parent->controls;
    task.depth = parent->depth + 1;
    task.is_final = is_final | parent->is_final;
    call(parent, &task, body, data);
}

static void make_ready(void *task, void *self)
{
    struct task_record *record = task;
    if (!record->is_undeferred) {
        task_pool_add(record->team, self, &record->queued);
        return;
    }
    struct member *parent = record->siblings->parent;
    atomic_store(&record->is_ready, true);
    member_wake(parent);
}

/* Each count that reaches 0 lets a waiter go on and free what holds it, so the team's comes last.
 */
static void end_part(struct task_record *record, struct team_member *self)
{
    if (atomic_load(&record->parts) > 1 && atomic_fetch_sub(&record->parts, 1) > 1)
        return;
    struct team *team = record->team;
    struct task_group *group = record->group;
    if (record->node)
        depend_finish(record->node, make_ready, self);
    children_unref(record->siblings);
    free(record);
    struct member *owner = group ? group->owner : NULL, *closer;
    if (group && atomic_fetch_sub(&group->unfinished, 1) == 1)
        member_wake(owner);
    if (atomic_fetch_sub(&team->unfinished, 1) == 1 && (closer = atomic_load(&team->closer)))
        member_wake(closer);
}

static void run(struct queued_task *queued, struct team_member *self)
{
    struct task_record *record = CONTAINER_OF(queued, struct task_record, queued);
    struct omp_task task = { .group = record->group,
                             .controls = record->controls,
                             .depth = record->depth,
                             .is_final = record->is_final };
    if (record->body && (!self->allows_cancellation || record->must_run ||
                         !task_is_cancelled(self->team, record->group)))
        call(current_task, &task, record->body, record->data);
    end_part(record, self);
}

/*
 * Deferring a task costs ten times as much as calling it. So a task that is deep in a recursion is
 * deferred only if another member may have a use for it.
 */
static inline bool should_defer(struct omp_task *parent)
{
    struct team_member *self = parent->self;
    const int64_t queued = deque_depth(&self->deque);
    if (queued >= self->most_queued)
        return parent->depth >= MOST_DEPTH && self->most_queued;
    if (queued < FEW_QUEUED || ++parent->created > PRODUCER_CHILDREN || !parent->is_explicit ||
        parent->depth >= MOST_DEPTH)
        return true;
    if (self->credit)
        return self->credit--;
    return queued < self->size && atomic_load_explicit(&self->team->idle, memory_order_relaxed);
}

/* The compiler's code expects the event in the first word of the data too. */
static struct task_record *record_new(const struct task_request *request)
{
    const size_t alignment = MAX(request->alignment, 1);
    struct task_record *record =
        need_memory(malloc(sizeof *record + request->size + alignment - 1));
    void *data = (void *)(((uintptr_t)(record + 1) + alignment - 1) & ~(alignment - 1));
    *record = (struct task_record){
        .queued.run = run,
        .body = request->body,
        .data = data,
        .must_run = request->must_run || request->copy || request->event,
        .parts = request->event ? 2 : 1,
    };
    if (request->event)
        *request->event = record;
    if (request->event && request->data)
        *(void **)request->data = record;
    if (request->copy)
        request->copy(data, request->data);
    else if (request->size)
        memcpy(data, request->data, request->size);
    if (request->prefix_size)
        memcpy(data, request->prefix, request->prefix_size);
    return record;
}

/* Counts the task wherever something may wait for it. */
static void enrol(struct task_record *record, struct omp_task *parent)
{
    struct team_member *self = parent->self;
    task_pool_open(self);
    if (!parent->children) {
        struct children *children = parent->children = need_memory(malloc(sizeof *children));
        *children = (struct children){ .references = 1, .parent = self->own_member };
    }
    record->team = self->team;
    record->group = parent->group;
    record->siblings = parent->children;
    record->controls = parent->controls;
    record->queued.parent_id = task_id(parent);
    record->queued.group_owner_id = parent->group ? parent->group->owner_id : 0;
    atomic_fetch_add(&record->siblings->references, 1);
    atomic_fetch_add(&self->team->unfinished, 1);
    if (parent->group)
        atomic_fetch_add(&parent->group->unfinished, 1);
}

static bool is_ready(void *record)
{
    return atomic_load(&((struct task_record *)record)->is_ready);
}

static bool has_ordered_children(const struct omp_task *parent)
{
    const struct children *children = parent->children;
    return children && (children->table.tree || children->table.all_memory);
}

static void submit(const struct task_request *request, struct omp_task *parent, bool defers)
{
    struct team_member *self = parent->self;
    struct task_record *record = record_new(request);
    const bool may_wait = request->depend && has_ordered_children(parent);
    if (!defers && !may_wait && !request->event) {
        if (request->body)
            call_child(parent, request->body, record->data, request->is_final);
        free(record);
        return;
    }

    enrol(record, parent);
    record->is_final = request->is_final || parent->is_final;
    if (request->priority > 0)
        record->queued.priority = MIN(request->priority, settings_get()->max_task_priority);
    /* A task that must wait for others holds up its parent only if the program asks for that. */
    record->is_undeferred = !request->may_defer || parent->is_final;
    const bool is_undeferred = record->is_undeferred;
    if (request->depend)
        record->node = depend_add(&record->siblings->table, request->depend, record);
    if (request->depend && !depend_release(record->node)) {
        if (!is_undeferred)
            return;
        task_pool_wait(self, parent->id, is_ready, record);
    }
    /* Tasks with a priority are on no deque, so should_defer() has not counted them. */
    if (defers && (!record->queued.priority || parent->depth >= MOST_DEPTH ||
                   atomic_load(&self->team->shared_count) < self->most_queued)) {
        task_pool_add(self->team, self, &record->queued);
    } else {
        record->depth = parent->depth + 1;
        run(&record->queued, self);
    }
}

void task_create(const struct task_request *request)
{
    struct omp_task *parent = task_current();
    const struct team_member *self = parent->self;
    if (self->allows_cancellation && request->body && !request->must_run && !request->event &&
        task_is_cancelled(self->team, parent->group))
        return;
    submit(request, parent, request->may_defer && !parent->is_final && should_defer(parent));
}

ENTRY void GOMP_task(void (*body)(void *), void *data, void (*copy)(void *, void *), long size,
                     long alignment, bool may_defer, unsigned flags, void **depend, int priority,
                     void **event)
{
    struct omp_task *parent = task_current();
    const bool is_plain =
        !copy && !(flags & (TASK_DEPEND | TASK_DETACH)) && !parent->self->allows_cancellation;
    if (is_plain && !(may_defer && !parent->is_final && should_defer(parent))) {
        call_child(parent, body, data, flags & TASK_FINAL);
        return;
    }
    /* Older compilers pass fewer arguments, so each of the last three is read only if flagged. */
    const struct task_request request = {
        .body = body,
        .data = data,
        .copy = copy,
        .size = (size_t)size,
        .alignment = (size_t)alignment,
        .depend = flags & TASK_DEPEND ? depend : NULL,
        .event = flags & TASK_DETACH ? event : NULL,
        .priority = flags & TASK_PRIORITY ? priority : 0,
        .may_defer = may_defer,
        .is_final = flags & TASK_FINAL,
    };
    if (is_plain)
        submit(&request, parent, true);
    else
        task_create(&request);
}

static bool has_no_children(void *children)
{
    return atomic_load(&((struct children *)children)->references) == 1;
}

static __attribute__((noinline)) void await_children(struct omp_task *task)
{
    task_pool_wait(task->self, task->id, has_no_children, task->children);
    if (has_ordered_children(task))
        depend_clear(&((struct children *)task->children)->table);
}

ENTRY void GOMP_taskwait(void)
{
    if (current_task && current_task->children)
        await_children(current_task);
}

ENTRY void GOMP_taskwait_depend(void **depend)
{
    task_await_dependences(depend);
}

ENTRY void GOMP_taskwait_depend_nowait(void **depend)
{
    task_create(&(const struct task_request){ .depend = depend, .may_defer = true });
}

ENTRY void GOMP_taskyield(void)
{
    if (current_member)
        member_yield(current_member);
}

/* The caller may be any thread, so the team could otherwise be freed while this still uses it. */
ENTRY void omp_fulfill_event(struct task_record *record)
{
    struct team *team = record->team;
    atomic_fetch_add(&team->visitors, 1);
    end_part(record, NULL);
    atomic_fetch_sub(&team->visitors, 1);
}
ALIAS(omp_fulfill_event_, omp_fulfill_event);

struct task_group *task_group_begin(void)
{
    struct omp_task *task = task_current();
    struct task_group *group = need_memory(malloc(sizeof *group));
    *group = (struct task_group){ .outer = task->group,
                                  .owner = task->self->own_member,
                                  .owner_id = task_id(task) };
    return task->group = group;
}

static bool is_finished(void *group)
{
    return !atomic_load(&((struct task_group *)group)->unfinished);
}

void task_group_end(void)
{
    struct omp_task *task = current_task;
    struct task_group *group = task->group;
    task_pool_wait(task->self, task->id, is_finished, group);
    task->group = group->outer;
    free(group);
}

ENTRY void GOMP_taskgroup_start(void)
{
    task_group_begin();
}

ENTRY void GOMP_taskgroup_end(void)
{
    task_group_end();
}
