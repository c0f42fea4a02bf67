/*
 * The frames that are still to be sent on a non-blocking socket. Sending never waits, so a stopped
 * daemon cannot hold up a thread that has a lock. An outbox is not thread-safe.
 */
#pragma once

#include "common/base/list.h"
#include "proto/wire/wire.h"

struct outbox {
    struct list frames;
    uint64_t queued, sent; /* How many frames have ever been queued, and sent. */
};

void outbox_init(struct outbox *outbox);

/* Drops the frames, which then never count as sent. */
void outbox_clear(struct outbox *outbox);

/* Queues a request, with a duplicate of `fd` unless that is -1. Returns 0 or -errno. */
int outbox_add(struct outbox *outbox, Wsd__Request *request, int fd);

/* Sends all that the socket takes. Returns 0, -EAGAIN, or a failure that makes it unusable. */
int outbox_flush(struct outbox *outbox, int socket);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return list_is_empty(&outbox->frames);
}
