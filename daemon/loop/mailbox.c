#include "daemon/loop/mailbox.h"

#include <sys/eventfd.h>

static void deliver_all(struct source *source)
{
    struct mailbox *mailbox = CONTAINER_OF(source, struct mailbox, source);
    /* Reset the eventfd first, so that an item posted after the list is emptied signals again. */
    eventfd_read(source->fd, &(eventfd_t){ 0 });

    pthread_mutex_lock(&mailbox->lock);
    struct mailbox_item *item = mailbox->first;
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);

    while (item) {
        struct mailbox_item *next = item->next;
        item->deliver(item);
        item = next;
    }
}

int mailbox_init(struct mailbox *mailbox, struct events *events, struct error *error)
{
    *mailbox = (struct mailbox){
        .source = { .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = deliver_all },
        .end = &mailbox->first,
    };
    if (mailbox->source.fd < 0)
        return fail_errno(error, "cannot create an eventfd: %m");
    return events_watch(events, &mailbox->source, POLLIN) < 0 ? fail_memory(error) : 0;
}

void mailbox_deinit(struct mailbox *mailbox)
{
    if (!mailbox->end)
        return;
    closep(&mailbox->source.fd);
}

void mailbox_post(struct mailbox *mailbox, struct mailbox_item *item)
{
    item->next = NULL;
    pthread_mutex_lock(&mailbox->lock);
    const bool was_empty = !mailbox->first;
    *mailbox->end = item;
    mailbox->end = &item->next;
    pthread_mutex_unlock(&mailbox->lock);
    if (was_empty)
        eventfd_write(mailbox->source.fd, 1);
}
