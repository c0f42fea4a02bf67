#include "common/runtime/strand.h"

#include "common/runtime/finish.h"
#include "common/runtime/reduction.h"

/* What the host is charged, and the job's progress, lag by up to this much for each strand. */
#define CHARGE_STEP_NS (500 * MICROSECOND)

/* Points the module's inline forks at the word that tells them when to call the runtime. */
static void set_fill(struct strand *strand, const uint32_t *fill)
{
    /* With a low fill every fork and join calls the runtime, which then saves the modes. */
    static const uint32_t low = FILL_LOW;
    strand->task.stocked = strand->job->owner->saves_fp_mode ? &low : fill;
}

void strand_init(struct strand *strand, struct job *job)
{
    static const uint32_t enough = FILL_ENOUGH; /* So that ws_join2() makes two direct calls. */
    *strand = (struct strand){ .task = job->owner->view, .job = job };
    strand->task.runtime = job->calls;
    set_fill(strand, &enough);
}

uint64_t strand_enter(struct strand *strand, struct worker *worker)
{
    const uint64_t now = now_ns();
    strand->worker = worker;
    if (worker) {
        set_fill(strand, (const uint32_t *)&worker->fill);
        strand->thread = strand->job->host->enter(strand->job->context, worker, now);
    }
    if (worker && strand->thread->current_task) {
        strand->outer_task = *strand->thread->current_task;
        *strand->thread->current_task = &strand->task;
    }
    return now;
}

static void deposit(struct strand *strand)
{
    if (!strand->accumulator)
        return;
    if (job_is_aborted(strand->job))
        free(strand->accumulator);
    else
        reduction_deposit(strand->job->owner, strand->accumulator);
    strand->task.result = strand->accumulator = NULL;
}

void strand_leave(struct strand *strand)
{
    struct follow_ups *follow_ups = &strand->follow_ups;
    if (follow_ups->is_listed) {
        HOLD_LOCK(&strand->thread->lock);
        list_unlink(&follow_ups->link);
        follow_ups->is_listed = false;
    }
    deposit(strand);
    if (strand->thread && strand->thread->current_task)
        *strand->thread->current_task = strand->outer_task;
    if (strand->slot)
        scratch_give_back(&strand->job->owner->scratch, strand->slot);
    strand->slot = NULL;
    free(follow_ups->spent);
    follow_ups->spent = NULL;
    if (strand->thread) {
        strand_report_follow_ups(strand);
        strand->job->host->leave(strand->thread);
    }
}

void strand_end(struct strand *strand)
{
    struct scheduler *scheduler = strand->job->scheduler;
    const uint32_t waiter = caller_seat(strand->job->caller.waiter_seat);
    usage_charge(&strand->usage, strand->job);
    if (!job_end_strand(strand->job, strand->worker) || !strand->worker)
        return;
    /* The thread that waited for the job is being woken, and wants its CPU back. */
    scheduler_stop_spinning(scheduler, waiter);
}

bool strand_cover(struct strand *strand, uint64_t first, uint64_t end)
{
    struct job *owner = strand->job->owner;
    if (!owner->routine->reduces)
        return true;
    if (strand->accumulator && strand->accumulator->end == first &&
        !(owner->flags & JOB_DETERMINISTIC)) {
        strand->accumulator->end = end;
        return true;
    }
    deposit(strand);
    strand->accumulator = reduction_new_accumulator(owner, first, end);
    strand->task.result = strand->accumulator ? strand->accumulator->bytes : NULL;
    return strand->accumulator;
}

void strand_meter(struct strand *strand, uint64_t callbacks, uint64_t now)
{
    if (strand->thread)
        strand->usage.ns += strand->job->host->read_meter(strand->thread, callbacks, now);
    usage_charge_if_due(&strand->usage, strand->job);
}

void usage_charge(struct usage *usage, struct job *job)
{
    if (usage->ns)
        job->host->charge(job->context, usage->ns);
    if (usage->done)
        atomic_fetch_add_explicit(&job->done, usage->done, memory_order_relaxed);
    *usage = (struct usage){ 0 };
}

void usage_charge_if_due(struct usage *usage, struct job *job)
{
    if (usage->ns >= CHARGE_STEP_NS)
        usage_charge(usage, job);
}

int strand_report_follow_ups(struct strand *strand)
{
    struct job *job = strand->job;
    const int32_t change = strand->follow_ups.unreported;
    strand->follow_ups.unreported = 0;
    if (!change || !strand->thread || job_is_aborted(job))
        return 0;
    const int r = job->host->report_follow_ups(job->context, change);
    if (r < 0)
        job_fail(job, r);
    return r;
}

bool strand_yield(struct strand *strand, uint64_t now)
{
    if (!strand->thread || !strand->job->host->should_requeue(strand->thread, true, now))
        return false;
    usage_charge(&strand->usage, strand->job);
    strand_leave(strand);
    return true;
}
