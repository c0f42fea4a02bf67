/*
 * The event loop's interface to io_uring or epoll. Calls return 0 or -errno, unless they say
 * otherwise.
 */
#pragma once

#include <stdint.h>

#define POLLER_BATCH 64

struct poller {
    const struct poller_kind *kind;
};

struct poller_kind {
    const char *name;
    void (*free)(struct poller *poller);
    int (*add)(struct poller *poller, int fd, uint32_t wanted, uint64_t id);
    /*
     * Keeps the watch in force. It must be called after each report of an id that is still watched.
     */
    int (*rearm)(struct poller *poller, int fd, uint32_t wanted, uint64_t id);
    /* Ends the watch. Its id may still be reported once more. */
    int (*remove)(struct poller *poller, int fd, uint64_t id);
    /*
     * Fills `ids` with the watches that are ready, and returns how many, or -errno. An id of 0
     * stands for no watch. A negative timeout means no limit.
     */
    int (*wait)(struct poller *poller, int timeout_ms, uint64_t ids[static POLLER_BATCH]);
};

int poller_new_uring(struct poller **out);
int poller_new_epoll(struct poller **out);
