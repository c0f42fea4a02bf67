#include "libclient/connection/notifications.h"

#include <sys/epoll.h>
#include <sys/socket.h>

void notifications_init(struct notifications *notifications)
{
    *notifications = (struct notifications){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                             .poll_fd = -1,
                                             .reading_end = KEPT_FD_NONE,
                                             .writing_end = KEPT_FD_NONE,
                                             .socket = KEPT_FD_NONE };
    list_init(&notifications->posted);
}

/*
 * Returns the epoll's descriptor, or -1 if there is none or the program has closed it. Only the
 * library's own epoll watches the reading end, so modifying that watch tests whose epoll it is.
 */
static int own_poll_fd(const struct notifications *notifications)
{
    return notifications->poll_fd >= 0 && epoll_ctl(notifications->poll_fd, EPOLL_CTL_MOD,
                                                    kept_fd_get(&notifications->reading_end),
                                                    &(struct epoll_event){ .events = EPOLLIN }) == 0
               ? notifications->poll_fd
               : -1;
}

void notifications_deinit(struct notifications *notifications)
{
    closep(&(int){ own_poll_fd(notifications) });
    notifications->poll_fd = -1;
    kept_fd_close(&notifications->reading_end);
    kept_fd_close(&notifications->writing_end);
}

static void make_readable(const struct notifications *notifications)
{
    if (notifications->poll_fd >= 0)
        send(kept_fd_get(&notifications->writing_end), "", 1, MSG_NOSIGNAL);
}

static int open_descriptors(struct notifications *notifications, struct error *error)
{
    notifications_deinit(notifications);
    int ends[2] = { -1, -1 };
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
    notifications->reading_end = kept_fd_take(fd_above_stdio(ends[0]));
    notifications->writing_end = kept_fd_take(fd_above_stdio(ends[1]));
    CLEANUP(closep)
    int poll_fd =
        notifications->writing_end.number < 0 ? -1 : fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
    const int socket = kept_fd_get(&notifications->socket);
    struct epoll_event readable = { .events = EPOLLIN };
    if (poll_fd < 0 ||
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, notifications->reading_end.number, &readable) < 0 ||
        (socket >= 0 && epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &readable) < 0))
        return fail_errno(error, "cannot create the completion descriptor: %m");
    notifications->poll_fd = take_fd(&poll_fd);
    if (!list_is_empty(&notifications->posted))
        make_readable(notifications);
    return notifications->poll_fd;
}

int notifications_fd(struct notifications *notifications, struct error *error)
{
    HOLD_LOCK(&notifications->lock);
    int fd = own_poll_fd(notifications);
    if (fd < 0)
        fd = open_descriptors(notifications, error);
    return fd;
}

int notifications_watch(struct notifications *notifications, int socket, struct error *error)
{
    HOLD_LOCK(&notifications->lock);
    const int poll_fd = own_poll_fd(notifications);
    if (poll_fd >= 0 && notifications->socket.number >= 0)
        epoll_ctl(poll_fd, EPOLL_CTL_DEL, notifications->socket.number, NULL);
    int r = 0;
    if (poll_fd >= 0 && socket >= 0 &&
        epoll_ctl(poll_fd, EPOLL_CTL_ADD, socket, &(struct epoll_event){ .events = EPOLLIN }) < 0)
        r = fail_errno(error, "cannot update the completion descriptor: %m");
    notifications->socket = kept_fd_take(r < 0 ? -1 : socket);
    return r;
}

static void set_and_list(struct notifications *notifications, struct notification *notification,
                         bool *condition)
{
    HOLD_LOCK(&notifications->lock);
    *condition = true;
    if (notification->armed && notification->due && !notification->spent) {
        if (list_is_empty(&notifications->posted))
            make_readable(notifications);
        list_append(&notifications->posted, &notification->link);
        notification->spent = true;
    }
}

void notifications_arm(struct notifications *notifications, struct notification *notification)
{
    set_and_list(notifications, notification, &notification->armed);
}

void notifications_post(struct notifications *notifications, struct notification *notification)
{
    set_and_list(notifications, notification, &notification->due);
}

/* Needs the lock. */
static void unlist(struct notifications *notifications, struct notification *notification)
{
    const bool was_listed = !list_is_empty(&notification->link);
    list_unlink(&notification->link);
    if (was_listed && notifications->poll_fd >= 0 && list_is_empty(&notifications->posted))
        recv(kept_fd_get(&notifications->reading_end), &(char){ 0 }, 1, 0);
}

void notifications_withdraw(struct notifications *notifications, struct notification *notification)
{
    HOLD_LOCK(&notifications->lock);
    notification->spent = true;
    unlist(notifications, notification);
}

struct notification *notifications_take(struct notifications *notifications)
{
    struct notification *notification = NULL;
    HOLD_LOCK(&notifications->lock);
    if (!list_is_empty(&notifications->posted))
        unlist(notifications,
               notification = CONTAINER_OF(notifications->posted.next, struct notification, link));
    return notification;
}
