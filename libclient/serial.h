/*
 * Callbacks on the calling thread, which has nobody to share with: a fork runs at once, a nested
 * loop is one chunk, and follow-ups run as soon as their callback has returned.
 */
#pragma once

#include "proto/frame.h"

struct serial {
    struct frame frame;           /* First, so that a task leads back here. */
    const _Atomic uint32_t *stop; /* The pool's flag, once that has a part in the job. */
    uint64_t deadline_ns;
};

void serial_init(struct serial *serial, struct work *work);

/* Whether to start another callback. */
bool serial_goes_on(const struct serial *serial);

/* Follows every callback, with its value. */
void serial_returned(struct serial *serial, int value);
