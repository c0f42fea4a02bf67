/*
 * The batches of a foreach that are being filled or are under way. The caller keeps a window of
 * them, and takes their output in order. So memory is bounded, and a worker gets only items that
 * have already been read. A batch whose output grows large ends early, and its remaining items are
 * sent again. Only the thread that called ws_parallel_foreach() uses its window.
 */
#pragma once

#include "libclient/jobs/stream.h"
#include "proto/shm/records.h"

struct window {
    struct stream *stream;
    struct window_batch *batches;
    size_t size;
    uint32_t workers;
    /*
     * How many batches have been sent, and how many have had their output delivered. The batch that
     * is being filled is number `sent`.
     */
    uint64_t sent, delivered;
    int64_t next_index;
    uint64_t batch_size;
    bool batch_failed; /* Whether a batch has failed. The stream's status then has the cause. */
};

/* Call window_deinit() even on failure. */
int window_init(struct window *window, struct stream *stream, struct error *error);
void window_deinit(struct window *window);

/* The next two functions may call the sink, and return its value if that is not 0. */

/* Copies the item, and sends its batch if that is full. */
int window_add(struct window *window, ws_range item, struct error *error);

/* Returns once the output of every item so far has been delivered. */
int window_flush(struct window *window, struct error *error);
