#include "daemon/loop/background_task.h"

#include "daemon/faults/fault.h"

/*
 * The limit is high, so that a few modules with slow constructors or destructors hold up no others.
 */
#define MAX_RUNNING 128

/* The default follows `ulimit -s`, which may be too small for loading a module. */
#define STACK_SIZE (8 << 20)

static void *background_task_main(void *argument)
{
    struct background_task *task = argument;
    fault_claim_thread();
    task->run(task);
    mailbox_post(task->background->mailbox, &task->item);
    return NULL;
}

static void start_next(struct background_tasks *background)
{
    if (background->running == MAX_RUNNING || list_is_empty(&background->waiting))
        return;
    struct background_task *task =
        CONTAINER_OF(background->waiting.next, struct background_task, link);
    list_unlink(&task->link);
    list_append(&background->under_way, &task->link);
    background->running++;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    task->result = -pthread_create(&task->thread, &attributes, background_task_main, task);
    pthread_attr_destroy(&attributes);
    if (task->result < 0)
        mailbox_post(background->mailbox, &task->item);
}

static void finish_task(struct mailbox_item *item)
{
    struct background_task *task = CONTAINER_OF(item, struct background_task, item);
    struct background_tasks *background = task->background;
    if (task->result == 0)
        pthread_join(task->thread, NULL);
    list_unlink(&task->link);
    background->running--;
    start_next(background);
    task->finish(task, task->result);
}

void background_tasks_init(struct background_tasks *background, struct mailbox *mailbox)
{
    *background = (struct background_tasks){ .mailbox = mailbox };
    list_init(&background->waiting);
    list_init(&background->under_way);
}

void background_tasks_add(struct background_tasks *background, struct background_task *task)
{
    task->background = background;
    task->item.deliver = finish_task;
    list_append(&background->waiting, &task->link);
    start_next(background);
}

void background_tasks_abandon(struct background_tasks *background)
{
    list_for_each(struct background_task, task, &background->under_way, link)
        if (task->result == 0)
            pthread_detach(task->thread);
}
