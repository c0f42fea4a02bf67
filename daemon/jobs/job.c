#include "daemon/jobs/job.h"

#include <inttypes.h>
#include <string.h>

static int hold_range(struct job *job, const struct job_spec *spec, size_t index,
                      struct error *error)
{
    const struct range_ref *range = &spec->ranges[index];
    struct buffer *buffer = NULL;
    if (range->size && !(buffer = table_find(&job->account->buffers, range->buffer)))
        return fail(error, -EINVAL, "range %zu names buffer %" PRIu64 ", which this client lacks",
                    index, range->buffer);
    const int r =
        buffer ? job_spec_check_range(spec, job->entry, index, 0, buffer->size, buffer->readonly,
                                      error)
               : job_spec_check_range(spec, job->entry, index, range->offset, 0, false, error);
    if (r < 0)
        return r;
    job->buffers[index] = buffer ? buffer_ref(buffer) : NULL;
    job->ranges[index] = (ws_range){
        .data = buffer ? (char *)buffer->data + range->offset : NULL,
        .size = range->size,
    };
    job->task.range_count++;
    return 0;
}

/* Needs the account's lock. */
static int check_and_hold(struct job *job, const struct job_spec *spec, struct error *error)
{
    job->entry = table_find(&job->account->callbacks, spec->callback);
    if (!job->entry)
        return fail(error, -EINVAL, "this client has no callback %" PRIu64, spec->callback);
    int r = job_spec_check(spec, job->entry, error);
    for (size_t i = 0; r == 0 && i < spec->range_count; i++)
        r = hold_range(job, spec, i, error);
    return r;
}

static int copy_args(struct job *job, const void *args, size_t size, struct error *error)
{
    if (size == 0)
        return 0;
    job->args = malloc(size);
    if (!job->args)
        return fail_memory(error);
    job->task.args = memcpy(job->args, args, size);
    job->task.args_size = size;
    return 0;
}

int job_admit(struct job *job, struct account *account, const struct job_spec *spec,
              const void *args, struct job_origin origin, struct error *error)
{
    *job = (struct job){
        .account = account_ref(account),
        .origin = origin,
        .task = { .struct_size = sizeof job->task, .ranges = job->ranges },
    };
    int r = 0;
    if (account_begin_job(account) >= JOB_MAX_ACTIVE)
        r = fail(error, -EAGAIN,
                 "this client has %d jobs queued, which is the limit; wait for some",
                 JOB_MAX_ACTIVE);
    if (r == 0) {
        pthread_mutex_lock(&account->lock);
        r = check_and_hold(job, spec, error);
        pthread_mutex_unlock(&account->lock);
    }
    if (r == 0)
        r = copy_args(job, args, spec->args_size, error);
    if (r < 0)
        job_discard(job);
    return r;
}

static void let_go(struct job *job)
{
    for (size_t i = 0; i < job->task.range_count; i++)
        buffer_unref(job->buffers[i]);
    free(job->args);
    account_unref(job->account);
}

void job_discard(struct job *job)
{
    account_end_job(job->account);
    let_go(job);
}

void job_end(struct job *job)
{
    struct error error;
    struct job_outcome outcome = {
        .cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed),
        .error = &error,
    };
    const int value = atomic_load_explicit(&job->value, memory_order_relaxed);
    if (value)
        outcome.status = job_status_of(value, job->entry, &error);
    else if (atomic_load_explicit(&job->cut_short, memory_order_relaxed))
        outcome.status = fail(&error, -ECONNRESET, "the daemon closed the connection mid-job");

    /* Counted first, so that a client which has seen the end finds it in the status. */
    atomic_fetch_add_explicit(&job->account->jobs_done, 1, memory_order_relaxed);
    account_end_job(job->account);
    job->origin.ended(job->origin.context, &outcome);
    let_go(job);
}

void job_fail(struct job *job, int value)
{
    int none = 0;
    atomic_compare_exchange_strong(&job->value, &none, value);
}

bool job_goes_on(struct job *job)
{
    if (atomic_load(&job->account->closed)) {
        atomic_store_explicit(&job->cut_short, true, memory_order_relaxed);
        return false;
    }
    return !atomic_load_explicit(&job->value, memory_order_relaxed);
}
