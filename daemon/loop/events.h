/*
 * The control thread's event loop: io_uring, or epoll where that is refused. It reports readiness,
 * level-triggered, and leaves the reading and writing to its sources, so both behave alike.
 */
#pragma once

#include <poll.h>
#include <stdint.h>

#include "common/base/error.h"

struct events;

struct source {
    int fd;
    /* May be called with nothing to do. It may change or free any source, this one too. */
    void (*ready)(struct source *source);
    /* The loop's own. */
    uint32_t wanted;
    uint64_t id;
};

int events_new(struct events **out, struct error *error);
void events_free(struct events *events);
const char *events_name(const struct events *events);

/* Sets what the source waits for: POLLIN, POLLOUT or both. Set 0 before closing its descriptor. */
int events_watch(struct events *events, struct source *source, uint32_t wanted);

/* Waits until a source is ready or the deadline comes, and calls those that are ready. */
int events_run_once(struct events *events, uint64_t deadline_ns);
