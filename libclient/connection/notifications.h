/*
 * The WS_NOTIFY futures that have ended and not been reported, and a descriptor that says so. It is
 * an epoll of the socket, for completions that nobody has read, and of a pair of sockets that holds
 * a byte while any is on the list. Unlike an eventfd, those can be told from the program's own.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "common/base/descriptor.h"
#include "common/base/error.h"
#include "common/base/list.h"

struct notice {
    struct list link;
    bool armed, due, spent;
};

struct notices {
    pthread_mutex_t lock; /* Taken last of all. */
    struct list posted;
    /* There are none of these until they are asked for. */
    int poll_fd;
    struct kept_fd reading_end, writing_end;
    struct kept_fd socket; /* Borrowed, if there is one. */
};

void notices_init(struct notices *notices);
void notices_deinit(struct notices *notices);

/* Returns the descriptor, or -errno. */
int notices_fd(struct notices *notices, struct error *error);

/* Has it follow `socket` in place of the last, which must still be open. Given -1, none. */
int notices_watch(struct notices *notices, int socket, struct error *error);

/* A notice is listed once it is both armed and posted; at most once, and not after withdrawal. */
void notices_arm(struct notices *notices, struct notice *notice);
void notices_post(struct notices *notices, struct notice *notice);
void notices_withdraw(struct notices *notices, struct notice *notice);

/* The oldest, or NULL. */
struct notice *notices_take(struct notices *notices);
