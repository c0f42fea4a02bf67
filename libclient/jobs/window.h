/*
 * The batches of a foreach that are being filled or are under way. The caller keeps a window of
 * them, and takes their output in order. So memory is bounded, and a worker is given nothing that
 * is not there yet. A batch whose output grows large ends early, and its other items are sent
 * again.
 */
#pragma once

#include "libclient/jobs/stream.h"
#include "proto/shm/records.h"

struct window {
    struct stream *stream;
    struct window_batch *batches;
    size_t size;
    uint32_t workers;
    uint64_t sent, retired; /* Batches. The one being filled is number `sent`. */
    int64_t next_index;
    uint64_t batch_size;
    bool batch_failed; /* Then the stream has the cause. */
};

/* Call window_deinit() even on failure. */
int window_init(struct window *window, struct stream *stream, struct error *error);
void window_deinit(struct window *window);

/* These two may call the sink, and return its value if that is not 0. */

/* Copies the item, and sends its batch if that is full. */
int window_add(struct window *window, ws_range item, struct error *error);

/* Returns once the output of every item so far has been delivered. */
int window_flush(struct window *window, struct error *error);
