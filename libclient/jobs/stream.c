#include "libclient/jobs/stream.h"

#include <string.h>

#include "libclient/jobs/future_query.h"
#include "libclient/jobs/held.h"
#include "libclient/jobs/submit.h"

static int fail_out_of_time(struct error *error)
{
    return fail(error, -ETIME, "the job's timeout_ms ran out");
}

/* Waits for the jobs in `after`, since the stream needs its inputs before its first batch. */
static int await_inputs(const struct stream *stream, struct error *error)
{
    const ws_job *job = &stream->job;
    for (size_t i = 0; job->after && i < MIN(job->after_count, WS_MAX_AFTER); i++) {
        size_t index;
        int r = -EINTR;
        for (uint64_t now; (r == -EINTR || r == -ETIMEDOUT) && (now = now_ns()) < stream->limit_ns;)
            r = ws_wait_any(&job->after[i], 1,
                            (int)MIN(divide_up(stream->limit_ns - now, MILLISECOND), INT32_MAX),
                            &index);
        if (r == -EINTR || r == -ETIMEDOUT)
            return fail_out_of_time(error);
    }
    return 0;
}

/* Whether the stream could be resumed. Inputs and copied ranges last for only one submission. */
static bool can_be_submitted_again(const ws_job *job)
{
    if (job->after_count || job->range_count > WS_MAX_RANGES || job->args_size > WS_MAX_ARGS_SIZE)
        return false;
    for (size_t i = 0; i < job->range_count; i++)
        if (job->ranges[i].flags)
            return false;
    return true;
}

static int keep_for_resuming(struct stream *stream, struct error *error)
{
    ws_job *job = &stream->job;
    if (!(stream->args = malloc(MAX(job->args_size, 1))))
        return fail_memory(error);
    if (job->args_size)
        job->args = memcpy(stream->args, job->args, job->args_size);
    if (job->range_count)
        job->ranges = memcpy(stream->ranges, job->ranges, job->range_count * sizeof *job->ranges);
    pthread_mutex_lock(&stream->client->lock);
    for (size_t i = 0; i < job->range_count; i++)
        stream->held[i] = heap_hold(&stream->client->heap, job->ranges[i].data);
    pthread_mutex_unlock(&stream->client->lock);
    stream->may_suspend = true;
    return 0;
}

/*
 * Submits the stream with no place for its result, or else a suspension would deliver a partial
 * result. stream_finish() delivers it instead.
 */
static int submit_stream(struct stream *stream, ws_job job, uint64_t flags, struct error *error)
{
    const struct call_options options = { .is_foreach = true,
                                          .flags =
                                              flags | (stream->may_suspend ? JOB_MAY_SUSPEND : 0),
                                          .limit_ns = stream->limit_ns };
    job.result = NULL;
    ws_future *future;
    const int r = submit_part(stream->client, &job, &options, &future, error);
    if (r < 0)
        return r;
    ws_future_free(stream->future);
    stream->future = future;

    HOLD_LOCK(&stream->client->lock);
    stream->session = future->known_to;
    stream->may_suspend &= !future->call.is_local;
    stream->may_end_batches_early =
        future->call.is_local ||
        session_is_able(stream->client->session, WSD__ABILITY__ABILITY_PARTIAL_FOREACH);
    return 0;
}

int stream_open(struct stream *stream, ws_client *client, const ws_job *job, struct error *error)
{
    *stream = (struct stream){ .client = client, .job = *job, .limit_ns = job_limit_ns(job) };
    stream->job.struct_size = sizeof stream->job;
    stream->job.flags &= ~(uint64_t)WS_NOTIFY;
    int r = can_be_submitted_again(job) ? keep_for_resuming(stream, error)
                                        : await_inputs(stream, error);
    return r < 0 ? r : submit_stream(stream, stream->job, 0, error);
}

void stream_deinit(struct stream *stream)
{
    ws_future_free(stream->future);
    free(stream->args);
    HOLD_LOCK(&stream->client->lock);
    for (size_t i = 0; i < COUNT_OF(stream->held); i++)
        if (stream->held[i])
            heap_release(&stream->client->heap, stream->held[i]);
}

struct call_options stream_batch_options(const struct stream *stream)
{
    return (struct call_options){ .stream = stream->future->name,
                                  .stream_session = stream->session,
                                  .flags = stream->may_end_batches_early ? JOB_MAY_END_EARLY : 0,
                                  .limit_ns = stream->limit_ns };
}

bool stream_was_suspended(const struct stream *stream)
{
    return stream->may_suspend && future_wait_uninterrupted(stream->future, -1) == 0;
}

int stream_resume(struct stream *stream, int64_t next_index, struct error *error)
{
    ws_job job = stream->job;
    job.begin = next_index;
    job.after = &stream->future;
    job.after_count = 1;
    return submit_stream(stream, job, JOB_RESUMES, error);
}

int stream_check(const struct stream *stream, struct error *error)
{
    const int r = future_wait_uninterrupted(stream->future, 0);
    /* No daemon enforces the time limit of a suspended stream. */
    if (r == 0 && now_ns() >= stream->limit_ns)
        return fail_out_of_time(error);
    return r == -ETIMEDOUT ? 0 : r;
}

/* Asks for the stream's end. `how` is the request to finish it, or the one to cancel it. */
static int ask_to_end(ws_future *future, Wsd__Request__BodyCase how, struct error *error)
{
    if (!future->call.is_local)
        return future_ask(future, how, WSD__REPLY__BODY__NOT_SET, NULL, false, error);
    HOLD_LOCK(&future->client->lock);
    if (how == WSD__REQUEST__BODY_FINISH)
        held_stream_finish(future);
    else if (future->held)
        held_job_cancel(future, -ECANCELED);
    return 0;
}

static int end_stream(const struct stream *stream, Wsd__Request__BodyCase how, struct error *error)
{
    const int r = ask_to_end(stream->future, how, error);
    return r < 0 && r != -ECONNRESET && r != -ETIME ? r
                                                    : future_wait_uninterrupted(stream->future, -1);
}

int stream_finish(const struct stream *stream, struct error *error)
{
    const int r = end_stream(stream, WSD__REQUEST__BODY_FINISH, error);
    if (r == 0 && stream->job.result && stream->future->result)
        memcpy(stream->job.result, stream->future->result, stream->job.result_size);
    return r;
}

int stream_cancel(const struct stream *stream, struct error *error)
{
    return end_stream(stream, WSD__REQUEST__BODY_CANCEL, error);
}
