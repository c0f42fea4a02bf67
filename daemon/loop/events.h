/*
 * The control thread's event loop, on io_uring, or on epoll where io_uring is refused. It only
 * reports readiness, level-triggered. Sources do their own reading and writing, so they behave the
 * same on both.
 */
#pragma once

#include <poll.h>
#include <stdint.h>

#include "common/base/error.h"

struct events;

struct source {
    int fd;
    /*
     * Called when `fd` is ready, and sometimes spuriously. It may change or free any source,
     * including this one.
     */
    void (*ready)(struct source *source);
    /* These two are written only by the event loop. */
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
