#include "common/runtime/job.h"

#include <search.h>

void job_deinit(struct job *job)
{
    dependencies_deinit(&job->after);
    tdestroy(job->partials, free);
    free(job->result);
    free(job->message);
    free(job->batch.spill.data);
}

void job_join_stream(struct job *job, struct job *stream)
{
    job->owner = stream;
    atomic_fetch_add(&stream->strands, 1);
}

void job_take_inputs(struct job *job)
{
    job->view.inputs = job->after.inputs;
    job->view.input_count = job->after.count;
    for (size_t i = 0; i < job->after.count && !job_status(job); i++) {
        const struct job_outcome *outcome = &job->after.edges[i].from->outcome;
        job->after.inputs[i] = outcome->result;
        if (outcome->status) {
            job->failed_input = outcome;
            job_fail(job, outcome->status);
        }
    }
}

bool job_fail(struct job *job, int status)
{
    return atomic_compare_exchange_strong(&job->owner->status, &(int){ 0 }, status);
}

void job_fail_with_value(struct job *job, int value)
{
    job_fail_with_message(job, value, NULL);
}

void job_fail_with_message(struct job *job, int value, const char *message)
{
    /*
     * If the other side of a helped loop failed first, the value may only answer ws_cancelled(). A
     * negative value is not passed on as it is, since it would read as one of wsd's own errors.
     */
    if (!job_has_failed(job) && job_fail(job, value < 0 ? -EREMOTEIO : value)) {
        if (value < 0)
            job->owner->negative_value = value;
        if (message)
            job->owner->message = strdup(message);
    }
    if (job->caller.stop)
        atomic_store_explicit(job->caller.stop, 1, memory_order_relaxed);
}

int job_describe(const struct job *job, struct error *error)
{
    const int status = job_status(job);
    const char *name = job->routine->entry.name;
    if (job->failed_input)
        return fail(error, job->failed_input->status, "%s",
                    job->failed_input->message ? job->failed_input->message : "");
    if (job->message)
        return fail(error, status, "%s", job->message);
    switch (status) {
    case 0:
        return 0;
    case -EREMOTEIO:
        return fail(error, status,
                    "callback '%s' returned %d; report a failure with a positive value", name,
                    job->negative_value);
    case -ECANCELED:
        return fail(error, status, "the job was cancelled");
    case -ETIME:
        return fail(error, status, "the job's timeout_ms ran out");
    case -ECONNRESET:
        return fail(error, status, "the daemon stopped before the job had ended");
    case -EDQUOT:
        return fail(error, status,
                    "'%s' has more follow-ups queued than the daemon's limits, "
                    "client-follow-ups and user-follow-ups, allow",
                    name);
    case -EOPNOTSUPP:
        return fail(error, status, "'%s' called ws_emit() outside an .each callback", name);
    case -EMSGSIZE:
        return fail(error, status, "'%s' emitted over the limit of 1 GiB for one item", name);
    default:
        return status > 0 ? fail(error, status, "callback '%s' returned %d", name, status)
                          : fail(error, status, "cannot run '%s': %s", name, strerror(-status));
    }
}

void job_queue(struct job *job, struct task *task)
{
    if (job->host->queue) {
        job->host->queue(job->context, task);
        return;
    }
    struct scheduler *scheduler = job->scheduler; /* Once the task is queued, the job may end. */
    task_queue_push(job->queue, task);
    scheduler_notify(scheduler);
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
