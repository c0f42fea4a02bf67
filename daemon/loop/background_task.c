#include "daemon/loop/background_task.h"

#include "common/base/util.h"
#include "daemon/faults/fault.h"

/* So many that a few modules with slow constructors or destructors hold up no other. */
#define MAX_RUNNING 128

static void *errand_main(void *argument)
{
    struct errand *errand = argument;
    fault_claim_thread();
    errand->run(errand);
    mailbox_post(errand->errands->mailbox, &errand->letter);
    return NULL;
}

static void start_next(struct errands *errands)
{
    if (errands->running == MAX_RUNNING || list_is_empty(&errands->waiting))
        return;
    struct errand *errand = CONTAINER_OF(errands->waiting.next, struct errand, link);
    list_unlink(&errand->link);
    list_append(&errands->under_way, &errand->link);
    errands->running++;
    errand->result = -pthread_create(&errand->thread, NULL, errand_main, errand);
    if (errand->result < 0)
        mailbox_post(errands->mailbox, &errand->letter);
}

static void come_back(struct letter *letter)
{
    struct errand *errand = CONTAINER_OF(letter, struct errand, letter);
    struct errands *errands = errand->errands;
    if (errand->result == 0)
        pthread_join(errand->thread, NULL);
    list_unlink(&errand->link);
    errands->running--;
    start_next(errands);
    errand->finish(errand, errand->result);
}

void errands_init(struct errands *errands, struct mailbox *mailbox)
{
    *errands = (struct errands){ .mailbox = mailbox };
    list_init(&errands->waiting);
    list_init(&errands->under_way);
}

void errands_add(struct errands *errands, struct errand *errand)
{
    errand->errands = errands;
    errand->letter.deliver = come_back;
    list_append(&errands->waiting, &errand->link);
    start_next(errands);
}

void errands_abandon(struct errands *errands)
{
    list_for_each(node, &errands->under_way) {
        const struct errand *errand = CONTAINER_OF(node, struct errand, link);
        if (errand->result == 0)
            pthread_detach(errand->thread);
    }
}
