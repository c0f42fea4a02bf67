/*
 * The WS_NOTIFY futures that have ended and not been reported, and a descriptor that says so. It is
 * an epoll of the socket, for completions that nobody has read, and of a pair of sockets that holds
 * a byte while any is on the list. Unlike an eventfd, those can be told from the program's own.
 */
#pragma once

#include <stdbool.h>

#include "common/base/descriptor.h"
#include "common/base/error.h"
#include "common/base/list.h"
#include "common/base/lock.h"

struct notification {
    struct list link;
    bool armed, due, spent;
};

struct notifications {
    pthread_mutex_t lock; /* Taken last of all. */
    struct list posted;
    /* There are none of these until they are asked for. */
    int poll_fd;
    struct kept_fd reading_end, writing_end;
    struct kept_fd socket; /* Borrowed, if there is one. */
};

void notifications_init(struct notifications *notifications);
void notifications_deinit(struct notifications *notifications);

/* Returns the descriptor, or -errno. */
int notifications_fd(struct notifications *notifications, struct error *error);

/* Has it follow `socket` in place of the last, which must still be open. Given -1, none. */
int notifications_watch(struct notifications *notifications, int socket, struct error *error);

/* A notification is listed once it is both armed and posted; at most once, and not after
 * withdrawal. */
void notifications_arm(struct notifications *notifications, struct notification *notification);
void notifications_post(struct notifications *notifications, struct notification *notification);
void notifications_withdraw(struct notifications *notifications, struct notification *notification);

/* The oldest, or NULL. */
struct notification *notifications_take(struct notifications *notifications);
