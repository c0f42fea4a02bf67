/* The inbound queue. It has a lock, which only the daemon's own threads ever hold. */
#include "daemon/sched/internal.h"

void inbound_push(struct inbound *inbound, struct task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&inbound->lock);
    struct task *head = atomic_load(&inbound->head);
    if (head)
        inbound->tail->next = task;
    inbound->tail = task;
    atomic_store(&inbound->head, head ? head : task); /* P1 */
    pthread_mutex_unlock(&inbound->lock);
}

struct task *inbound_pop(struct inbound *inbound)
{
    if (!atomic_load(&inbound->head))
        return NULL;
    pthread_mutex_lock(&inbound->lock);
    struct task *task = atomic_load(&inbound->head);
    if (task)
        atomic_store(&inbound->head, task->next);
    pthread_mutex_unlock(&inbound->lock);
    return task;
}
