/* A first-in, first-out queue of tasks, for any number of threads. Zeroed, it is empty. */
#pragma once

#include "common/base/lock.h"
#include "common/sched/scheduler.h"

struct task_queue {
    /*
     * These three are written under the lock. `head` is also read without it, to see whether the
     * queue is empty.
     */
    _Atomic(struct task *) head;
    struct task *tail;
    size_t length;
    pthread_mutex_t lock;
};

/* Appends a task. This is step P1 of README.md, so follow it with scheduler_notify(). */
void task_queue_push(struct task_queue *queue, struct task *task);

/*
 * Moves the oldest task of the worker's deque to the queue, unless the queue has `most` tasks
 * already. Returns whether it moved one.
 */
bool task_queue_push_oldest(struct task_queue *queue, struct worker *worker, size_t most);

/* Takes the first task. Given a `wanted` task, it takes the first only if that is the one. */
struct task *task_queue_pop(struct task_queue *queue, const struct task *wanted);

/* Takes a task from anywhere in the queue, and returns whether it was there. */
bool task_queue_remove(struct task_queue *queue, const struct task *task);

/* Takes all the tasks that `is_wanted` picks, and returns them linked by their `next`. */
struct task *task_queue_extract(struct task_queue *queue, bool (*is_wanted)(const struct task *));

/* Whether the queue has a task. The load is sequentially consistent, for steps S2 and H2. */
static inline bool task_queue_has_task(const struct task_queue *queue)
{
    return atomic_load(&queue->head);
}
