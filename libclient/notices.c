#include "libclient/notices.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "proto/util.h"

void notices_init(struct notices *notices)
{
    *notices = (struct notices){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .poll_fd = KEPT_FD_NONE,
                                 .event_fd = KEPT_FD_NONE,
                                 .socket = -1 };
    list_init(&notices->posted);
}

void notices_deinit(struct notices *notices)
{
    kept_fd_close(&notices->poll_fd);
    kept_fd_close(&notices->event_fd);
}

static int open_descriptors(struct notices *notices, struct error *error)
{
    const int socket = notices->socket;
    CLEANUP(closep) int poll_fd = fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
    CLEANUP(closep)
    int event_fd =
        fd_above_stdio(eventfd(!list_is_empty(&notices->posted), EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event readable = { .events = EPOLLIN };
    if (poll_fd < 0 || event_fd < 0 || epoll_ctl(poll_fd, EPOLL_CTL_ADD, event_fd, &readable) < 0 ||
        (socket >= 0 && epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &readable) < 0))
        return fail_errno(error, "cannot create the completion descriptor: %m");
    notices->event_fd = kept_fd_take(take_fd(&event_fd));
    notices->poll_fd = kept_fd_take(take_fd(&poll_fd));
    return notices->poll_fd.number;
}

int notices_fd(struct notices *notices, struct error *error)
{
    pthread_mutex_lock(&notices->lock);
    int fd = kept_fd_get(&notices->poll_fd);
    if (fd < 0)
        fd = open_descriptors(notices, error);
    pthread_mutex_unlock(&notices->lock);
    return fd;
}

int notices_watch(struct notices *notices, int socket, struct error *error)
{
    pthread_mutex_lock(&notices->lock);
    const int poll_fd = kept_fd_get(&notices->poll_fd);
    if (poll_fd >= 0 && notices->socket >= 0)
        epoll_ctl(poll_fd, EPOLL_CTL_DEL, notices->socket, NULL);
    int r = 0;
    if (poll_fd >= 0 && socket >= 0 &&
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){ .events = EPOLLIN }) < 0)
        r = fail_errno(error, "cannot update the completion descriptor: %m");
    notices->socket = r < 0 ? -1 : socket;
    pthread_mutex_unlock(&notices->lock);
    return r;
}

static void set_and_list(struct notices *notices, struct notice *notice, bool *condition)
{
    pthread_mutex_lock(&notices->lock);
    *condition = true;
    if (notice->armed && notice->due && !notice->spent) {
        if (notices->event_fd.number >= 0 && list_is_empty(&notices->posted))
            eventfd_write(kept_fd_get(&notices->event_fd), 1);
        list_append(&notices->posted, &notice->link);
        notice->spent = true;
    }
    pthread_mutex_unlock(&notices->lock);
}

void notices_arm(struct notices *notices, struct notice *notice)
{
    set_and_list(notices, notice, &notice->armed);
}

void notices_post(struct notices *notices, struct notice *notice)
{
    set_and_list(notices, notice, &notice->due);
}

/* Needs the lock. */
static void unlist(struct notices *notices, struct notice *notice)
{
    const bool was_listed = !list_is_empty(&notice->link);
    list_unlink(&notice->link);
    if (was_listed && notices->event_fd.number >= 0 && list_is_empty(&notices->posted))
        eventfd_read(kept_fd_get(&notices->event_fd), &(eventfd_t){ 0 });
}

void notices_withdraw(struct notices *notices, struct notice *notice)
{
    pthread_mutex_lock(&notices->lock);
    notice->spent = true;
    unlist(notices, notice);
    pthread_mutex_unlock(&notices->lock);
}

struct notice *notices_take(struct notices *notices)
{
    struct notice *notice = NULL;
    pthread_mutex_lock(&notices->lock);
    if (!list_is_empty(&notices->posted))
        unlist(notices, notice = CONTAINER_OF(notices->posted.next, struct notice, link));
    pthread_mutex_unlock(&notices->lock);
    return notice;
}
