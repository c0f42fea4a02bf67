/*
 * The WS_NOTIFY futures that have ended and not been reported, and the descriptor that
 * ws_completion_fd() returns. That descriptor is an epoll of two things: the daemon's socket, for
 * completions that nobody has read, and a socket pair that holds a byte while the list is not
 * empty.
 *
 * The program may close any descriptor and reuse its number. A socket can be told from the
 * program's own descriptors by its inode, and an eventfd cannot.
 */
#pragma once

#include <stdbool.h>

#include "common/base/descriptor.h"
#include "common/base/error.h"
#include "common/base/list.h"
#include "common/base/lock.h"

struct notification {
    struct list link;
    /* Under the lock. `due` means posted, and `spent` means already listed or withdrawn. */
    bool armed, due, spent;
};

struct notifications {
    pthread_mutex_t lock; /* Guards these fields. It is taken after every other lock. */
    struct list posted;
    /* The epoll and the socket pair are not created until notifications_fd() is called. */
    int poll_fd;
    struct kept_fd reading_end, writing_end;
    struct kept_fd socket; /* The daemon's socket, if there is one. Borrowed. */
};

void notifications_init(struct notifications *notifications);
void notifications_deinit(struct notifications *notifications);

/* Returns the epoll's descriptor, which it creates if need be, or -errno. */
int notifications_fd(struct notifications *notifications, struct error *error);

/* Has the epoll watch `socket`, or none if that is -1. The previous socket must still be open. */
int notifications_watch(struct notifications *notifications, int socket, struct error *error);

/*
 * A notification is listed once it has been both armed, when its future is handed to the user, and
 * posted, when its job ends. It is listed at most once, and never after it has been withdrawn.
 */
void notifications_arm(struct notifications *notifications, struct notification *notification);
void notifications_post(struct notifications *notifications, struct notification *notification);
void notifications_withdraw(struct notifications *notifications, struct notification *notification);

/* Removes the oldest notification from the list and returns it, or NULL if there is none. */
struct notification *notifications_take(struct notifications *notifications);
