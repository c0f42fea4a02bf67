#include "libclient/connection/notifications.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/base/util.h"

void notices_init(struct notices *notices)
{
    *notices = (struct notices){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .poll_fd = -1,
                                 .reading_end = KEPT_FD_NONE,
                                 .writing_end = KEPT_FD_NONE,
                                 .socket = KEPT_FD_NONE };
    list_init(&notices->posted);
}

/* Returns -1 if the program has closed it. Only the library's own epoll watches the reading end. */
static int own_poll_fd(const struct notices *notices)
{
    return notices->poll_fd >= 0 &&
                   epoll_ctl(notices->poll_fd, EPOLL_CTL_MOD, kept_fd_get(&notices->reading_end),
                             &(struct epoll_event){ .events = EPOLLIN }) == 0
               ? notices->poll_fd
               : -1;
}

void notices_deinit(struct notices *notices)
{
    closep(&(int){ own_poll_fd(notices) });
    notices->poll_fd = -1;
    kept_fd_close(&notices->reading_end);
    kept_fd_close(&notices->writing_end);
}

static void make_readable(const struct notices *notices)
{
    if (notices->poll_fd >= 0)
        send(kept_fd_get(&notices->writing_end), "", 1, MSG_NOSIGNAL);
}

static int open_descriptors(struct notices *notices, struct error *error)
{
    notices_deinit(notices);
    int ends[2] = { -1, -1 };
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
    notices->reading_end = kept_fd_take(fd_above_stdio(ends[0]));
    notices->writing_end = kept_fd_take(fd_above_stdio(ends[1]));
    CLEANUP(closep)
    int poll_fd =
        notices->writing_end.number < 0 ? -1 : fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
    const int socket = kept_fd_get(&notices->socket);
    struct epoll_event readable = { .events = EPOLLIN };
    if (poll_fd < 0 ||
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, notices->reading_end.number, &readable) < 0 ||
        (socket >= 0 && epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &readable) < 0))
        return fail_errno(error, "cannot create the completion descriptor: %m");
    notices->poll_fd = take_fd(&poll_fd);
    if (!list_is_empty(&notices->posted))
        make_readable(notices);
    return notices->poll_fd;
}

int notices_fd(struct notices *notices, struct error *error)
{
    pthread_mutex_lock(&notices->lock);
    int fd = own_poll_fd(notices);
    if (fd < 0)
        fd = open_descriptors(notices, error);
    pthread_mutex_unlock(&notices->lock);
    return fd;
}

int notices_watch(struct notices *notices, int socket, struct error *error)
{
    pthread_mutex_lock(&notices->lock);
    const int poll_fd = own_poll_fd(notices);
    if (poll_fd >= 0 && notices->socket.number >= 0)
        epoll_ctl(poll_fd, EPOLL_CTL_DEL, notices->socket.number, NULL);
    int r = 0;
    if (poll_fd >= 0 && socket >= 0 &&
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){ .events = EPOLLIN }) < 0)
        r = fail_errno(error, "cannot update the completion descriptor: %m");
    notices->socket = kept_fd_take(r < 0 ? -1 : socket);
    pthread_mutex_unlock(&notices->lock);
    return r;
}

static void set_and_list(struct notices *notices, struct notice *notice, bool *condition)
{
    pthread_mutex_lock(&notices->lock);
    *condition = true;
    if (notice->armed && notice->due && !notice->spent) {
        if (list_is_empty(&notices->posted))
            make_readable(notices);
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
    if (was_listed && notices->poll_fd >= 0 && list_is_empty(&notices->posted))
        recv(kept_fd_get(&notices->reading_end), &(char){ 0 }, 1, 0);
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
