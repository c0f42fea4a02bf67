/*
 * Callbacks on the calling thread, which has nobody to share with: a fork runs at once, a nested
 * loop is one chunk, and follow-ups run as soon as their callback has returned.
 */
#pragma once

#include "common/base/util.h"
#include "common/runtime/frame.h"

struct serial {
    struct frame frame;           /* First, so that a task leads back here. */
    const _Atomic uint32_t *stop; /* The pool's flag, once that has a part in the job. */
    uint64_t deadline_ns;
};

static inline bool serial_is_stopped(const struct serial *serial)
{
    return serial->stop && atomic_load_explicit(serial->stop, memory_order_relaxed);
}

void serial_init(struct serial *serial, struct work *work);

/* Whether to start another callback. */
static inline bool serial_goes_on(const struct serial *serial)
{
    struct work *work = serial->frame.work;
    if (serial->deadline_ns != NO_DEADLINE && now_ns() >= serial->deadline_ns)
        work_fail(work, -ETIME);
    return !work_status(work) && !serial_is_stopped(serial);
}

/* Follows every callback, with its value. */
void serial_returned(struct serial *serial, int value);
