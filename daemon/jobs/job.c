#include "daemon/jobs/job.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/jobs/graph.h"

/* These three need the account's lock. */

static int hold_range(struct job *job, const struct job_spec *spec, size_t index,
                      struct error *error)
{
    const struct range_ref *range = &spec->ranges[index];
    struct buffer *buffer = NULL;
    if (range->size && !(buffer = table_find(&job->account->buffers, range->buffer)))
        return fail(error, -EINVAL, "range %zu names buffer %" PRIu64 ", which this client lacks",
                    index, range->buffer);
    const int r =
        buffer ? job_spec_check_range(spec, job->routine, index, 0, buffer->size, buffer->readonly,
                                      error)
               : job_spec_check_range(spec, job->routine, index, range->offset, 0, false, error);
    if (r < 0)
        return r;
    job->buffers[index] = buffer ? buffer_ref(buffer) : NULL;
    job->ranges[index] = (ws_range){
        .data = buffer ? (char *)buffer->data + range->offset : NULL,
        .size = range->size,
    };
    job->range_count++;
    return 0;
}

static int copy_args(struct job *job, const void *args, size_t size, struct error *error)
{
    if (size == 0)
        return 0;
    job->args = malloc(size);
    if (!job->args)
        return fail_memory(error);
    memcpy(job->args, args, size);
    return 0;
}

static int check_and_hold(struct job *job, const struct job_request *request, struct error *error)
{
    const struct job_spec *spec = request->spec;
    job->routine = spec->callback ? table_find(&job->account->callbacks, spec->callback)
                                  : routine_without_callback(spec);
    if (!job->routine)
        return fail(error, -EINVAL, "this client has no callback %" PRIu64, spec->callback);
    int r = job_spec_check(spec, job->routine, request->after_count, error);
    for (size_t i = 0; r == 0 && i < spec->range_count; i++)
        r = hold_range(job, spec, i, error);
    if (r == 0)
        r = copy_args(job, request->args, spec->args_size, error);
    if (r < 0)
        return r;
    work_init(&job->own_work, job->routine, spec, job->args, job->ranges);
    job->work = &job->own_work;
    return graph_add(job, request, error);
}

int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct job **out, struct error *error)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return fail_memory(error);
    memset(job, 0, offsetof(struct job, ranges));
    job->start.run = request->run;
    job->pool = pool;
    job->account = account_ref(account);
    job->ended = request->ended;
    job->context = request->context;
    atomic_init(&job->references, 1);
    atomic_init(&job->strands, 1);
    list_init(&job->dormant);

    int r;
    if (account_begin_job(account) >= JOB_MAX_ACTIVE) {
        r = fail(error, -EAGAIN,
                 "this client has %d jobs queued, which is the limit; wait for some",
                 JOB_MAX_ACTIVE);
    } else {
        pthread_mutex_lock(&account->lock);
        r = check_and_hold(job, request, error);
        pthread_mutex_unlock(&account->lock);
    }
    if (r < 0) {
        job_discard(job);
        return r;
    }
    const struct job_spec *spec = request->spec;
    job->begin = spec->begin;
    job->end = spec->end;
    job->span = span_of(spec, pool->seat_count);
    job->max_strands = spec->max_workers;
    *out = job;
    return 0;
}

struct job *job_ref(struct job *job)
{
    atomic_fetch_add(&job->references, 1);
    return job;
}

void job_unref(struct job *job)
{
    if (atomic_fetch_sub(&job->references, 1) == 1)
        free(job);
}

/* Returns the job's stream, on which it still has a strand; or NULL. */
static struct job *let_go(struct job *job)
{
    struct job *stream = job->stream;
    graph_remove(job);
    for (size_t i = 0; i < job->range_count; i++)
        buffer_unref(job->buffers[i]);
    free(job->args);
    free(job->spill.data);
    account_unref(job->account);
    job_unref(job);
    return stream;
}

static struct job *end(struct job *job)
{
    const uint64_t batch_result[] = { job->output_size, job->spill.used };
    struct segment *result = job->stream ? NULL : work_take_result(job->work);
    work_deinit(&job->own_work);

    struct error error;
    struct job_outcome outcome = {
        .cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed),
        .error = &error,
    };
    /* A batch's stream is still running, so it is for the stream to say what went wrong. */
    if (job->stream && work_status(job->work))
        outcome.status = fail(&error, -ECANCELED, "the foreach has failed");
    else if (job->stream)
        outcome.result = (ws_range){ (void *)batch_result, sizeof batch_result, 0 };
    else if (job->failed_input)
        outcome.status = fail(&error, job->failed_input->status, "%s",
                              job->failed_input->message ? job->failed_input->message : "");
    else if (result)
        outcome.result = (ws_range){ result->bytes, job->work->view.result_size, 0 };
    else
        outcome.status = work_describe(job->work, &error);

    /* These first, so that a client which has seen the end finds it in the daemon too. */
    if (graph_keep_promise(job, &outcome, result))
        result = NULL;
    atomic_fetch_add_explicit(&job->account->jobs_done, 1, memory_order_relaxed);
    account_end_job(job->account);
    job->ended(job->context, &outcome);
    free(result);
    return let_go(job);
}

void job_discard(struct job *job)
{
    account_end_job(job->account);
    struct job *stream = let_go(job);
    if (stream)
        job_end_strand(stream);
}

bool job_add_strand(struct job *job)
{
    if (!job->max_strands) {
        atomic_fetch_add(&job->strands, 1);
        return true;
    }
    uint64_t strands = atomic_load(&job->strands);
    while (strands < job->max_strands)
        if (atomic_compare_exchange_weak(&job->strands, &strands, strands + 1))
            return true;
    return false;
}

bool job_end_strand(struct job *job)
{
    if (atomic_fetch_sub(&job->strands, 1) > 1)
        return false;
    struct job *stream = end(job);
    if (stream && atomic_fetch_sub(&stream->strands, 1) == 1)
        end(stream);
    return true;
}

void job_fail(struct job *job, int value)
{
    work_fail_with_value(job->work, value);
    if (job->helped)
        atomic_store_explicit(&job->slot->stop, 1, memory_order_relaxed);
}

bool job_goes_on(struct job *job)
{
    if (atomic_load(&job->account->closed))
        work_fail(job->work, -ECONNRESET);
    return !work_status(job->work) &&
           !(job->helped && atomic_load_explicit(&job->slot->stop, memory_order_relaxed));
}
