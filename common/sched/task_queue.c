#include "common/sched/task_queue.h"

static void append(struct task_queue *queue, struct task *task)
{
    task->next = NULL;
    struct task *head = atomic_load(&queue->head);
    if (head)
        queue->tail->next = task;
    queue->tail = task;
    queue->length++;
    atomic_store(&queue->head, head ? head : task);
}

void task_queue_push(struct task_queue *queue, struct task *task)
{
    HOLD_LOCK(&queue->lock);
    append(queue, task);
}

bool task_queue_push_oldest(struct task_queue *queue, struct worker *worker, size_t most)
{
    HOLD_LOCK(&queue->lock);
    struct task *task = queue->length < most ? worker_take_oldest(worker) : NULL;
    if (task)
        append(queue, task);
    return task;
}

struct task *task_queue_pop(struct task_queue *queue, const struct task *wanted)
{
    if (!task_queue_has_task(queue))
        return NULL;
    HOLD_LOCK(&queue->lock);
    struct task *task = atomic_load(&queue->head);
    if (!task || (wanted && task != wanted))
        return NULL;
    atomic_store(&queue->head, task->next);
    queue->length--;
    return task;
}

/* Takes `wanted`, and the tasks that `is_wanted` picks. Either may be NULL. */
static struct task *extract(struct task_queue *queue, const struct task *wanted,
                            bool (*is_wanted)(const struct task *))
{
    struct task_queue kept = { .tail = NULL }, taken = { .tail = NULL };
    HOLD_LOCK(&queue->lock);
    for (struct task *task = atomic_load(&queue->head), *next; task; task = next) {
        next = task->next;
        append(task == wanted || (is_wanted && is_wanted(task)) ? &taken : &kept, task);
    }
    queue->tail = kept.tail;
    queue->length = kept.length;
    atomic_store(&queue->head, kept.head);
    return taken.head;
}

bool task_queue_remove(struct task_queue *queue, const struct task *task)
{
    return extract(queue, task, NULL);
}

struct task *task_queue_extract(struct task_queue *queue, bool (*is_wanted)(const struct task *))
{
    return extract(queue, NULL, is_wanted);
}
