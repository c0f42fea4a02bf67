/*
 * A foreach's stream: the job that holds what its batches share. A daemon that is leaving suspends
 * a stream whose input is quiet, which then ends well with its result so far. The caller learns of
 * that when its next batch is refused, and resumes the stream on the next daemon.
 */
#pragma once

#include "libclient/handle/future.h"

struct stream {
    ws_client *client;
    ws_job job;
    ws_future *future;
    uint64_t limit_ns; /* When its timeout_ms runs out, or NO_DEADLINE. */
    bool may_suspend;
    /* For one that may: what the job was submitted with, since the user's memory may change. */
    ws_range ranges[WS_MAX_RANGES];
    void *args;
    struct allocation *held[WS_MAX_RANGES]; /* So that no other buffer gets a range's address. */
    /* Of the session that it is open in. */
    uint64_t session;
    bool may_end_batches_early;
};

/* Waits for the job's inputs, and submits it. Call stream_deinit() even on failure. */
int stream_open(struct stream *stream, ws_client *client, const ws_job *job, struct error *error);
void stream_deinit(struct stream *stream);

struct call_options stream_batch_options(const struct stream *stream);

/* For a stream that has refused a batch, and so is ending. It waits for that. */
bool stream_was_suspended(const struct stream *stream);
int stream_resume(struct stream *stream, int64_t next_index, struct error *error);

/* Returns its status if it has failed, or else 0. It does not wait. */
int stream_check(const struct stream *stream, struct error *error);

/* Has the stream end, and returns its status. If that is 0, it delivers the result. */
int stream_finish(const struct stream *stream, struct error *error);

/* The same for a foreach that has failed in the caller. It delivers nothing. */
int stream_cancel(const struct stream *stream, struct error *error);
