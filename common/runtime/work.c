#include "common/runtime/work.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/fp_mode.h"

static bool is_never_cancelled(const ws_task *task)
{
    (void)task;
    return false;
}

/* For .init and .combine. Their task is const, which rules out the other calls. */
static const struct ws_runtime_ view_runtime = { .struct_size = sizeof view_runtime,
                                                 .cancelled = is_never_cancelled };

void work_init(struct work *work, const struct routine *routine, const struct job_spec *spec,
               const void *args, const ws_range *ranges)
{
    *work = (struct work){
        .routine = routine,
        .view = { .struct_size = sizeof work->view,
                  .runtime = &view_runtime,
                  .args = spec->args_size ? args : NULL,
                  .args_size = spec->args_size,
                  .ranges = ranges,
                  .range_count = spec->range_count,
                  .result_size = job_spec_result_size(spec, routine) },
        .deterministic = spec->flags & JOB_DETERMINISTIC,
        .slot_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

void work_open_result(struct work *work)
{
    if (work->routine->kind != KIND_TASK || !work->view.result_size)
        return;
    work->task_result = work_new_accumulator(work, 0, 0);
    work->view.result = work->task_result ? work->task_result->bytes : NULL;
}

static struct scratch_slot *take_idle_slot(struct work *work)
{
    pthread_mutex_lock(&work->slot_lock);
    struct scratch_slot *slot = work->idle_slots;
    if (slot)
        work->idle_slots = slot->next;
    pthread_mutex_unlock(&work->slot_lock);
    return slot;
}

void work_destroy_scratch(struct work *work)
{
    for (struct scratch_slot *slot; (slot = take_idle_slot(work)); free(slot)) {
        if (slot->destroy)
            slot->destroy(slot->scratch);
        free(slot->scratch);
    }
}

void work_deinit(struct work *work)
{
    if (work->idle_slots)
        work_destroy_scratch(work);
    tdestroy(work->segments, free);
    free(work->task_result);
    work->segments = work->task_result = NULL;
}

static bool set_status(struct work *work, int status)
{
    int none = 0;
    return atomic_compare_exchange_strong(&work->status, &none, status);
}

void work_fail(struct work *work, int status)
{
    set_status(work, status);
}

/* Passed on as it is, a negative value would read as one of wsd's own errors. */
void work_fail_with_value(struct work *work, int value)
{
    if (set_status(work, value < 0 ? -EREMOTEIO : value) && value < 0)
        work->negative_value = value;
}

int work_describe(const struct work *work, struct error *error)
{
    const int status = work_status(work);
    const char *name = work->routine->entry.name;
    switch (status) {
    case 0:
        return 0;
    case -EREMOTEIO:
        return fail(error, status,
                    "callback '%s' returned %d; report a failure with a positive value", name,
                    work->negative_value);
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

void work_init_accumulator(const struct work *work, void *accumulator)
{
    if (!work->routine->entry.init)
        return;
    work->routine->entry.init(&work->view, accumulator);
    fp_mode_reset();
}

struct accumulator *work_new_accumulator(struct work *work, uint64_t first, uint64_t end)
{
    struct accumulator *segment = calloc(1, sizeof *segment + work->view.result_size);
    if (!segment) {
        work_fail(work, -ENOMEM);
        return NULL;
    }
    segment->first = first;
    segment->end = end;
    work_init_accumulator(work, segment->bytes);
    return segment;
}

/* Adds `right` to `left`, and frees it. */
static void combine(const struct work *work, struct accumulator *left, struct accumulator *right)
{
    work->routine->entry.combine(&work->view, left->bytes, right->bytes);
    fp_mode_reset();
    free(right);
}

/* In a deterministic reduction, only the two halves of an aligned block may be joined. */
static bool may_join(const struct work *work, const struct accumulator *left,
                     const struct accumulator *right)
{
    if (!left || !right || right->first != left->end)
        return false;
    const uint64_t size = left->end - left->first;
    return !work->deterministic ||
           (size && right->end - right->first == size && left->first / size % 2 == 0);
}

static struct accumulator *join(const struct work *work, struct accumulator *left,
                                struct accumulator *right)
{
    left->end = right->end;
    combine(work, left, right);
    return left;
}

/* Segments that overlap are equal, so a segment of one unit finds the one that has it. */
static int compare_accumulators(const void *left, const void *right)
{
    const struct accumulator *a = left, *b = right;
    return a->end <= b->first ? -1 : b->end <= a->first;
}

static struct accumulator *accumulator_at(const struct work *work, uint64_t unit)
{
    struct accumulator *const *found =
        tfind(&(struct accumulator){ .first = unit, .end = unit + 1 }, &work->segments,
              compare_accumulators);
    return found ? *found : NULL;
}

void work_deposit(struct work *work, struct accumulator *segment)
{
    pthread_mutex_lock(&work->lock);
    for (;;) {
        struct accumulator *left = segment->first ? accumulator_at(work, segment->first - 1) : NULL;
        struct accumulator *right = accumulator_at(work, segment->end);
        const bool joins_left = may_join(work, left, segment);
        if (!joins_left && !may_join(work, segment, right))
            break;
        tdelete(joins_left ? left : right, &work->segments, compare_accumulators);
        segment = joins_left ? join(work, left, segment) : join(work, segment, right);
    }
    struct accumulator **place = tsearch(segment, &work->segments, compare_accumulators);
    if (!place) {
        work_fail(work, -ENOMEM);
        free(segment);
    } else if (*place != segment) { /* A client has given two batches the same indices. */
        combine(work, *place, segment);
    }
    pthread_mutex_unlock(&work->lock);
}

struct accumulator *work_merge(struct work *work, struct accumulator *one,
                               struct accumulator *other)
{
    struct accumulator *left = one->first < other->first ? one : other;
    struct accumulator *right = left == one ? other : one;
    if (may_join(work, left, right))
        return join(work, left, right);
    work_deposit(work, right);
    return left;
}

/* Stands for a place after every segment, and notes the last one that the search passes. */
static int note_last(const void *last, const void *segment)
{
    *(const void **)last = segment;
    return 1;
}

static struct accumulator *take_last_accumulator(struct work *work)
{
    struct accumulator *last = NULL;
    tfind(&last, &work->segments, note_last);
    if (last)
        tdelete(last, &work->segments, compare_accumulators);
    return last;
}

struct accumulator *work_take_result(struct work *work)
{
    if (work_status(work) || !work->view.result_size)
        return NULL;
    struct accumulator *result =
        work->task_result ? work->task_result : take_last_accumulator(work);
    work->task_result = NULL;
    /* What is left of a deterministic tree is its right edge, which is combined from the bottom. */
    for (struct accumulator *left; (left = take_last_accumulator(work));)
        result = join(work, left, result);
    return result ? result : work_new_accumulator(work, 0, 0);
}

struct scratch_slot *work_take_slot(struct work *work)
{
    pthread_mutex_lock(&work->slot_lock);
    struct scratch_slot *slot = work->idle_slots;
    if (slot)
        work->idle_slots = slot->next;
    else if ((slot = calloc(1, sizeof *slot)))
        slot->number = work->slot_count++;
    pthread_mutex_unlock(&work->slot_lock);
    if (!slot)
        work_fail(work, -ENOMEM);
    return slot;
}

void work_return_slot(struct work *work, struct scratch_slot *slot)
{
    pthread_mutex_lock(&work->slot_lock);
    slot->next = work->idle_slots;
    work->idle_slots = slot;
    pthread_mutex_unlock(&work->slot_lock);
}
