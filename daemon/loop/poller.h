/* What the event loop needs of the kernel. Calls return 0 or -errno, unless they say otherwise. */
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
    /* Follows each report of `id`, unless it was removed meanwhile. */
    int (*renew)(struct poller *poller, int fd, uint32_t wanted, uint64_t id);
    /* The id may still be reported once. */
    int (*remove)(struct poller *poller, int fd, uint64_t id);
    /* Returns how many ids it reports, which may include 0. A negative timeout is none. */
    int (*wait)(struct poller *poller, int timeout_ms, uint64_t ids[static POLLER_BATCH]);
};

int poller_new_uring(struct poller **out);
int poller_new_epoll(struct poller **out);
