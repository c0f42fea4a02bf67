#include "daemon/jobs/streams.h"

#include "common/runtime/reduction.h"
#include "daemon/jobs/cancel.h"
#include "daemon/jobs/deferral.h"
#include "daemon/jobs/names.h"

#define QUIET_NS SECOND

static struct pool_job *open_stream_of(const struct job_record *record)
{
    struct pool_job *job = record && record->job ? pool_job_of(record->job) : NULL;
    return job && pool_job_is(job, KIND_EACH) && deferral_holds(job) ? job : NULL;
}

int streams_add_batch(struct pool_job *job, uint64_t name, struct error *error)
{
    struct pool_job *stream = open_stream_of(job_records_find(&job->account->records, name));
    if (!stream)
        return fail(error, -ECANCELED, "the batch's foreach is not open");
    job_join_stream(&job->base, &stream->base);
    stream->stream.end = MAX(stream->stream.end, (uint64_t)job->base.end);
    return 0;
}

void streams_resume(struct pool_job *stream)
{
    struct job *job = &stream->base;
    const ws_range earlier = job->after.inputs[0];
    job->view.input_count = 0;
    stream->stream.covered = stream->stream.end = (uint64_t)job->begin;
    if (job_status(job) || !job->routine->reduces || job->begin <= 0)
        return;
    struct accumulator *accumulator = malloc(sizeof *accumulator + earlier.size);
    if (!accumulator || earlier.size != job->view.result_size) {
        job_fail(job, accumulator ? -EINVAL : -ENOMEM);
        free(accumulator);
        return;
    }
    *accumulator = (struct accumulator){ .end = (uint64_t)job->begin };
    memcpy(accumulator->bytes, earlier.data, earlier.size);
    reduction_deposit(job, accumulator); /* It is the first, so no code of the module runs. */
}

int streams_finish(struct account *account, uint64_t name, struct error *error)
{
    struct job_record *record;
    HOLD_LOCK(&account->lock);
    const int r = names_find(account, name, &record, error);
    if (r == 0 && open_stream_of(record))
        deferral_end(open_stream_of(record));
    return r;
}

bool streams_have_early(struct account *account)
{
    HOLD_LOCK(&account->lock);
    if (!account->open_streams)
        return false;
    list_for_each(struct pool_job, job, &account->deferred, deferred)
        if (pool_job_is(job, KIND_EACH) && !job->stream.is_late)
            return true;
    return false;
}

/* A client that has yet to read output, or to send the rest of a batch, is busy and not quiet. */
static bool has_been_quiet(struct pool_job *job, uint64_t now)
{
    struct stream_state *stream = &job->stream;
    const uint64_t covered = stream->covered;
    if (!stream->quiet_since_ns || atomic_load(&job->base.strands) > 1 ||
        covered != stream->seen_covered || covered != stream->end ||
        job_records_have_spill(&job->account->records))
        stream->quiet_since_ns = now;
    stream->seen_covered = covered;
    return now - stream->quiet_since_ns >= QUIET_NS;
}

void streams_end_quiet(struct account *account, bool may_resume, uint64_t now)
{
    HOLD_LOCK(&account->lock);
    list_for_each(struct pool_job, job, &account->deferred, deferred) {
        if (!pool_job_is(job, KIND_EACH) || !has_been_quiet(job, now))
            continue;
        /* Scratch slots cannot be taken to another daemon. */
        if (may_resume && job->base.flags & JOB_MAY_SUSPEND && !job->base.scratch.count)
            deferral_end(job);
        else
            cancel_job_locked(job, -ECONNRESET);
    }
}
