#include "common/runtime/start.h"

#include "common/runtime/loop.h"
#include "common/runtime/strand.h"

static int run_batch(struct strand *strand)
{
    struct job *job = strand->job;
    struct batch batch;
    const int value = frame_run_batch(&strand->frame, &batch, job->ranges, job->begin, job->end,
                                      job->flags & JOB_MAY_END_EARLY);
    job->output_size = batch.output.used;
    job->spill = batch.spill;
    /* The client's quota is charged for all of the allocation. */
    uint8_t *tight = batch.spill.used ? realloc(batch.spill.data, batch.spill.used) : NULL;
    if (tight)
        job->spill = (struct records){ tight, batch.spill.used, batch.spill.used };
    job->items_left = batch.has_ended_early ? (uint64_t)(job->end - batch.next_index) : 0;
    atomic_fetch_add(&job->stream->batches.covered,
                     (uint64_t)job->end - (uint64_t)job->begin - job->items_left);
    atomic_fetch_add_explicit(&job->stream->done, (uint64_t)batch.next_index - (uint64_t)job->begin,
                              memory_order_relaxed);
    return value;
}

void start_job(struct task *task, struct worker *worker)
{
    struct job *job = CONTAINER_OF(task, struct job, start);
    const enum routine_kind kind = job->routine->kind;
    if (kind == KIND_LOOP && loop_run(job, worker))
        return;

    work_open_result(&job->own_work);
    struct strand strand;
    strand_init(&strand, job);
    strand_enter(&strand, worker);
    /* A stream that has been woken, and a job with no callback, have only to end. */
    if ((kind == KIND_TASK || kind == KIND_BATCH) && job_goes_on(job)) {
        strand_returned(&strand, kind == KIND_TASK ? job->routine->entry.task(&strand.frame.task)
                                                   : run_batch(&strand));
        strand_charge(&strand, 1, now_ns());
    }
    strand_end(&strand);
}

/* A stream may have scratch space to destroy, which only a worker can do. */
static bool has_failed_unstarted(const struct task *task)
{
    const struct job *job = CONTAINER_OF(task, struct job, start);
    return task->run == start_job && !job->stream && job->routine->kind != KIND_EACH &&
           work_status(job->work);
}

void start_none_that_failed(struct flow *flow)
{
    if (!atomic_load(&flow->has_failed_jobs) || !atomic_exchange(&flow->has_failed_jobs, false))
        return;
    for (struct task *task = flow_extract(flow, has_failed_unstarted), *next; task; task = next) {
        next = task->next;
        job_end_strand(CONTAINER_OF(task, struct job, start), NULL);
    }
}
