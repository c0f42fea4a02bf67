/*
 * A foreach's stream, which is the job that holds what its batches share. A daemon that is draining
 * suspends a stream that gets no batches: the stream ends with status 0 and its result so far. The
 * caller learns of that when its next batch is refused, and resumes the stream on the next daemon.
 */
#pragma once

#include "libclient/handle/future.h"

struct stream {
    ws_client *client;
    ws_job job;
    ws_future *future;
    uint64_t limit_ns; /* When its timeout_ms runs out, or NO_DEADLINE. */
    bool may_suspend;
    /*
     * If the stream may be suspended, these are copies of the job's ranges and arguments. The
     * user's memory may have changed by the time it is resumed.
     */
    ws_range ranges[WS_MAX_RANGES];
    void *args;
    /* The ranges' buffers, held so that no other buffer gets a range's address. */
    struct allocation *held[WS_MAX_RANGES];
    /* The serial of the session that the stream is open in. */
    uint64_t session;
    bool may_end_batches_early;
};

/* Waits for the job's inputs, and submits it. Call stream_deinit() even on failure. */
int stream_open(struct stream *stream, ws_client *client, const ws_job *job, struct error *error);
void stream_deinit(struct stream *stream);

struct call_options stream_batch_options(const struct stream *stream);

/* Waits for the end of a stream that has refused a batch, and returns whether it was suspended. */
bool stream_was_suspended(const struct stream *stream);
int stream_resume(struct stream *stream, int64_t next_index, struct error *error);

/* Returns the stream's status if it has failed, or else 0. It does not wait. */
int stream_check(const struct stream *stream, struct error *error);

/* Has the stream end, waits for that, and returns its status. If that is 0, delivers the result. */
int stream_finish(const struct stream *stream, struct error *error);

/*
 * Cancels the stream of a foreach that has failed, waits for its end, and returns its status. It
 * delivers nothing.
 */
int stream_cancel(const struct stream *stream, struct error *error);
