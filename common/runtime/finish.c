#include "common/runtime/finish.h"

#include "common/runtime/reduction.h"

/* Runs the last of the module's code for this job: its combiner and its scratch destructors. */
static void run_last_callbacks(struct job *job, struct worker *worker)
{
    struct host_thread *thread = worker ? job->host->enter(job->context, worker, now_ns()) : NULL;
    if (job->routine->reduces && !job_status(job))
        reduction_finish(job);
    if (job->scratch.idle) {
        scratch_destroy(&job->scratch);
        job->host->reset_thread(job->context);
    }
    if (thread)
        job->host->leave(thread);
}

static void finish(struct job *job, struct worker *worker)
{
    /*
     * The status is settled here, however long the combiner and the destructors take. A job without
     * a worker has no other thread to notice that its time ran out, so the host is asked once more.
     */
    const bool had_failed = worker ? job_status(job) : !job_goes_on(job);
    if (job->routine->reduces || job->scratch.idle)
        run_last_callbacks(job, worker);

    const struct batch *batch = &job->batch;
    uint64_t sizes[] = { batch->output.used, batch->spill.used, batch_items_left(batch) };
    struct error error;
    struct job_outcome outcome = {
        .message = error.text,
        .stray_address = job->failed_input ? job->failed_input->stray_address : 0,
    };
    if (job->result && !had_failed)
        outcome.result = (ws_range){ job->result->bytes, job->view.result_size, 0 };
    else if (job->owner == job)
        outcome.status = job_describe(job, &error);
    else if (job_status(job)) /* The stream is still running, and will say what went wrong. */
        outcome.status = fail(&error, -ECANCELED, "the foreach has failed");
    else
        outcome.result = (ws_range){ sizes, (job->flags & JOB_MAY_END_EARLY ? 3 : 2) * 8, 0 };
    job->host->finish(job->context, &outcome);
}

/* Stops counting a strand, and returns whether it was the job's last. */
static bool end_counting(struct job *job)
{
    sanitizer_release(&job->strands);
    if (atomic_fetch_sub(&job->strands, 1) > 1)
        return false;
    sanitizer_acquire(&job->strands);
    return true;
}

bool job_end_strand(struct job *job, struct worker *worker)
{
    if (!end_counting(job))
        return false;
    struct job *stream = job->owner == job ? NULL : job->owner;
    finish(job, worker);
    if (stream && end_counting(stream))
        finish(stream, worker);
    return true;
}
