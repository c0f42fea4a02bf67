#include "daemon/share/flow.h"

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

void flow_push(struct flow *flow, struct task_queue *queue, struct task *task)
{
    pthread_mutex_lock(&flow->lock);
    append(queue, task);
    pthread_mutex_unlock(&flow->lock);
}

bool flow_push_oldest(struct flow *flow, struct worker *worker, size_t most)
{
    pthread_mutex_lock(&flow->lock);
    struct task *task = flow->tasks.length < most ? worker_take_oldest(worker) : NULL;
    if (task)
        append(&flow->tasks, task);
    pthread_mutex_unlock(&flow->lock);
    return task;
}

struct task *flow_pop(struct flow *flow, struct task_queue *queue, const struct task *wanted)
{
    if (!queue_has_task(queue))
        return NULL;
    pthread_mutex_lock(&flow->lock);
    struct task *task = atomic_load(&queue->head);
    if (wanted && task != wanted)
        task = NULL;
    if (task) {
        atomic_store(&queue->head, task->next);
        queue->length--;
    }
    pthread_mutex_unlock(&flow->lock);
    return task;
}

struct task *flow_extract(struct flow *flow, bool (*is_wanted)(const struct task *task))
{
    struct task_queue kept = { .tail = NULL }, taken = { .tail = NULL };
    pthread_mutex_lock(&flow->lock);
    for (struct task *task = atomic_load(&flow->tasks.head), *next; task; task = next) {
        next = task->next;
        append(is_wanted(task) ? &taken : &kept, task);
    }
    flow->tasks.tail = kept.tail;
    flow->tasks.length = kept.length;
    atomic_store(&flow->tasks.head, kept.head);
    pthread_mutex_unlock(&flow->lock);
    return taken.head;
}
