/* Explicit tasks, from their creation to their completion. */
#pragma once

#include "wsrun/openmp/tasks/task_pool.h"

/* The flags that the compiler passes for `task` and `taskloop`. */
enum task_flags {
    TASK_FINAL = 1 << 1,
    TASK_DEPEND = 1 << 3,
    TASK_PRIORITY = 1 << 4,
    TASK_UPWARDS = 1 << 8,
    TASK_GRAINSIZE = 1 << 9,
    TASK_IF = 1 << 10,
    TASK_NOGROUP = 1 << 11,
    TASK_REDUCTION = 1 << 12,
    TASK_DETACH = 1 << 13,
    TASK_STRICT = 1 << 14,
};

struct task_request {
    void (*body)(void *data); /* NULL for a task that only waits for its dependences. */
    void *data;
    void (*copy)(void *to, void *from); /* NULL if the data may be copied as bytes. */
    size_t size, alignment;
    const void *prefix; /* What to write over the start of the task's copy of the data. */
    size_t prefix_size;
    void *const *depend; /* Or NULL. */
    void **event;        /* Where a detachable task's event goes, or NULL. */
    int priority;
    bool may_defer, is_final;
    bool must_run; /* Whether it owns something, so that cancellation must not discard it. */
};

/* Creates a child of the current task. If the child is not deferred, this runs it. */
void task_create(const struct task_request *request);

/* Waits for the siblings that a child with these dependences, or NULL, would come after. */
static inline void task_await_dependences(void *const *depend)
{
    if (depend)
        task_create(&(const struct task_request){ .depend = depend });
}

/* Lets go of the children of a task whose code has ended. */
void task_release_children(struct omp_task *task);

/* Whether the task's region, or a group that it is in, has been cancelled. */
bool task_is_cancelled(const struct team *team, const struct task_group *group);

/* These two bracket a task group in the current task. */
struct task_group *task_group_begin(void);
void task_group_end(void);
