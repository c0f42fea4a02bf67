#include "daemon/jobs/completion.h"

#include "common/runtime/finish.h"
#include "common/runtime/start.h"
#include "daemon/jobs/names.h"

/* Takes the job off the account's list, and refunds what it was charged. */
static void stop_counting(struct pool_job *job)
{
    struct quota *quota = &job->account->quota;
    if (job->charged_bytes) {
        quota_add(quota, RESOURCE_JOBS, -1);
        quota_add(quota, RESOURCE_JOB_BYTES, -(int64_t)job->charged_bytes);
    }
    const int64_t follow_ups = atomic_load_explicit(&job->follow_ups, memory_order_relaxed);
    if (follow_ups)
        quota_add(quota, RESOURCE_FOLLOW_UPS, -follow_ups);
    atomic_fetch_sub(&job->flow->jobs_active, 1);
    HOLD_LOCK(&job->account->lock);
    if (atomic_load(&job->is_cancelled) && !pool_job_is(job, KIND_LOAN))
        atomic_fetch_sub(&job->account->jobs_cancelled, 1);
    list_unlink(&job->link);
}

/* This comes after the reply: a daemon that finds no job active may hang up, or restart. */
static void leave_account(struct pool_job *job)
{
    for (size_t i = 0; i < job->range_count; i++)
        buffer_unref(job->buffers[i]);
    account_end_job(job->account);
}

static void destroy(struct pool_job *job)
{
    names_release(job);
    job_deinit(&job->base);
    free(job->args);
    account_unref(job->account);
    pool_job_unref(job);
}

static enum flow_count count_for(int status)
{
    switch (status) {
    case 0:
        return COUNT_SUCCEEDED;
    case -ECANCELED:
    case -ECONNRESET:
        return COUNT_CANCELLED;
    case -ETIME:
        return COUNT_TIMED_OUT;
    case -EFAULT:
        return COUNT_CRASHED;
    default:
        return COUNT_FAILED;
    }
}

static void report(struct pool_job *job, struct job_outcome *outcome)
{
    outcome->cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed);
    if (outcome->status == -ECONNRESET && job->account->why_closed)
        outcome->message = job->account->why_closed->text;
    /* The books come before the reply, so a client that has seen the end finds it in them too. */
    if (job->record)
        names_record_outcome(job, outcome);
    atomic_fetch_add_explicit(&job->account->jobs_done, 1, memory_order_relaxed);
    if (pool_job_has_callback(job) && !pool_job_is(job, KIND_LOAN))
        flow_count(job->flow, count_for(outcome->status), 1);
    stop_counting(job);
    job->reply.ended(job->reply.context, outcome);
    leave_account(job);
}

void job_complete(void *context, struct job_outcome *outcome)
{
    struct pool_job *job = context;
    const struct job *base = &job->base;
    if (pool_job_is(job, KIND_BATCH))
        atomic_fetch_add(&pool_job_owner(job)->stream.covered, (uint64_t)base->end -
                                                                   (uint64_t)base->begin -
                                                                   batch_items_left(&base->batch));
    report(job, outcome);
    destroy(job);
}

void job_discard(struct pool_job *job)
{
    struct job *stream = job->base.owner == &job->base ? NULL : job->base.owner;
    stop_counting(job);
    leave_account(job);
    destroy(job);
    /*
     * Ending a stream runs its module's code, so that is left to a worker, which starts it again.
     */
    if (stream && atomic_fetch_sub(&stream->strands, 1) == 1) {
        atomic_store(&stream->strands, 1);
        job_queue(stream, &stream->start);
    }
}

void job_abandon(struct pool_job *job)
{
    free(job->base.batch.spill.data); /* The client does not fetch a failed batch's output. */
    job->base.batch.spill = (struct records){ 0 };
    report(job, &(struct job_outcome){ .status = job_status(&job->base),
                                       .message = job->fault->cause.text,
                                       .stray_address = job->fault->address });
}

/* Streams and their batches are left out: only a worker can destroy a stream's scratch space. */
static bool has_failed_unstarted(const struct task *task)
{
    const struct pool_job *job = CONTAINER_OF(task, struct pool_job, base.start);
    return task->run == job_start && !pool_job_is(job, KIND_BATCH) &&
           !pool_job_is(job, KIND_EACH) && job_status(&job->base);
}

void jobs_end_failed_in_queue(struct flow *flow)
{
    if (!atomic_load(&flow->has_failed_jobs) || !atomic_exchange(&flow->has_failed_jobs, false))
        return;
    struct task *task = task_queue_extract(&flow->tasks, has_failed_unstarted);
    for (struct task *next; task; task = next) {
        next = task->next;
        job_end_strand(CONTAINER_OF(task, struct job, start), NULL);
    }
}
