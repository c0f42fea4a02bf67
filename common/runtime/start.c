#include "common/runtime/start.h"

#include <stdio.h>

#include "common/base/text.h"
#include "common/runtime/follow_up.h"
#include "common/runtime/fork.h"
#include "common/runtime/loop.h"
#include "common/runtime/nested_loop.h"
#include "common/runtime/reduction.h"

/* These are the calls of <ws/module.h> that have no file of their own. */

static bool is_cancelled(const ws_task *task)
{
    return !job_goes_on(strand_of(task)->job);
}

static bool next_item(ws_task *task, ws_range *item)
{
    struct batch *batch = strand_of(task)->batch;
    if (!batch || !batch_next(batch, item))
        return false;
    task->item_index = batch->next_index - 1;
    return true;
}

static int emit(ws_task *task, const void *data, size_t size)
{
    struct strand *strand = strand_of(task);
    const int r = strand->batch ? batch_emit(strand->batch, data, size) : -EOPNOTSUPP;
    if (r < 0)
        job_fail(strand->job, r);
    return r;
}

static void set_blocking(ws_task *task, bool blocking)
{
    struct strand *strand = strand_of(task);
    if (!strand->worker)
        return;
    strand_stop_if_aborted(strand);
    if (blocking && strand->blocking++ == 0) {
        fork_offer_all(task);
        follow_ups_move_to_job(strand);
        if (strand->before_blocking)
            strand->before_blocking(strand);
        strand->job->host->set_blocked(strand->thread, true);
    } else if (!blocking && strand->blocking && --strand->blocking == 0) {
        strand->job->host->set_blocked(strand->thread, false);
    }
}

static struct scratch_slot *slot_of(ws_task *task)
{
    struct strand *strand = strand_of(task);
    if (!strand->slot && !(strand->slot = scratch_take(&strand->job->owner->scratch, true)))
        job_fail(strand->job, -ENOMEM);
    return strand->slot;
}

static uint32_t slot_number(ws_task *task)
{
    const struct scratch_slot *slot = slot_of(task);
    return slot ? slot->number : 0;
}

static void *scratch_space(ws_task *task, size_t size, void (*destroy)(void *space))
{
    struct scratch_slot *slot = slot_of(task);
    if (slot && !slot->space && (slot->space = calloc(1, MAX(size, 1)))) {
        slot->size = size;
        slot->destroy = destroy;
    }
    return slot && size <= slot->size ? slot->space : NULL;
}

/* The text is made printable here, so that it reads the same by ring, by socket and inline. */
__attribute__((format(printf, 3, 0))) static void fail_job(ws_task *task, int value,
                                                           const char *format, va_list arguments)
{
    struct job *job = strand_of(task)->job;
    if (!value)
        return;
    struct error error;
    char printable[ERROR_TEXT_SIZE];
    const int length = format ? vsnprintf(error.text, sizeof error.text, format, arguments) : 0;
    error.text[length <= 0 ? 0 : sizeof error.text - 1] = '\0';
    for (size_t end = strlen(error.text); end && error.text[end - 1] == '\n';)
        error.text[--end] = '\0';
    error_prefix(&error, "callback '%s' failed with %d: ", job->owner->routine->entry.name, value);
    job_fail_with_message(job, value, text_printable(printable, sizeof printable, error.text));
}

static bool is_never_cancelled(const ws_task *task)
{
    (void)task;
    return false;
}

static const struct ws_runtime_ callback_calls = {
    .struct_size = sizeof callback_calls,
    .cancelled = is_cancelled,
    .next = next_item,
    .emit = emit,
    .fork = fork_child,
    .join = fork_join,
    .loop = nested_loop,
    .spawn = follow_ups_spawn,
    .blocking = set_blocking,
    .slot = slot_number,
    .scratch = scratch_space,
    .set_failure = fail_job,
};

/* .init and .combine get a task that is const, which rules out the other calls. */
static const struct ws_runtime_ combiner_calls = { .struct_size = sizeof combiner_calls,
                                                   .cancelled = is_never_cancelled };

void job_init(struct job *job, const struct routine *routine, const struct job_spec *spec,
              const void *args, const ws_range *ranges, uint32_t workers)
{
    job->start.run = job_start;
    job->routine = routine;
    job->calls = &callback_calls;
    job->view = (ws_task){ .struct_size = sizeof job->view,
                           .runtime = &combiner_calls,
                           .args = spec->args_size ? args : NULL,
                           .args_size = spec->args_size,
                           .ranges = ranges,
                           .range_count = spec->range_count,
                           .result_size = job_spec_result_size(spec, routine) };
    job_set_bounds(job, spec, workers);
    job->flags = spec->flags;
    job->max_strands = spec->max_workers;
    job->owner = job;
    atomic_init(&job->strands, 1);
}

int strand_run_batch(struct strand *strand, struct batch *batch)
{
    const int64_t begin = batch->next_index, end = batch->end_index;
    if (end <= begin || !strand_cover(strand, (uint64_t)begin, (uint64_t)end))
        return 0;
    struct job *stream = strand->job->owner;
    strand->batch = batch;
    const int value = stream->routine->entry.each(&strand->task);
    strand->batch = NULL;
    if (batch->has_ended_early && strand->accumulator)
        strand->accumulator->end = (uint64_t)batch->next_index;
    atomic_fetch_add_explicit(&stream->done, (uint64_t)(batch->next_index - begin),
                              memory_order_relaxed);
    return value;
}

void job_start(struct task *task, struct worker *worker)
{
    struct job *job = CONTAINER_OF(task, struct job, start);
    const enum routine_kind kind = job->routine->kind;
    if (!job_enter_or_queue(job, task, worker) || (kind == KIND_LOOP && loop_run(job, worker)))
        return;
    if (kind == KIND_BATCH)
        batch_init(&job->batch, job->view.ranges, job->begin, job->end,
                   job->flags & JOB_MAY_END_EARLY);
    if (kind == KIND_TASK && job->view.result_size &&
        (job->result = reduction_new_accumulator(job, 0, 0)))
        job->view.result = job->result->bytes;

    struct strand strand;
    strand_init(&strand, job);
    strand_enter(&strand, worker);
    /* A stream starts only after its last batch was sent. It and KIND_JOIN have only to end. */
    if ((kind == KIND_TASK || kind == KIND_BATCH) && job_goes_on(job)) {
        callback_returned(&strand, kind == KIND_TASK ? job->routine->entry.task(&strand.task)
                                                     : strand_run_batch(&strand, &job->batch));
        strand_meter(&strand, 1, now_ns());
    }
    strand_leave(&strand);
    if (follow_ups_hand_on(&strand, true))
        strand_end(&strand);
}
