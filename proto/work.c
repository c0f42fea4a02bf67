#include "proto/work.h"

#include <stdlib.h>
#include <string.h>

#include "proto/fp_mode.h"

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
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

void work_open_result(struct work *work)
{
    if (work->routine->kind != KIND_TASK || !work->view.result_size)
        return;
    work->segments = work_new_segment(work, 0, 0);
    work->view.result = work->segments ? work->segments->bytes : NULL;
}

void work_deinit(struct work *work)
{
    for (struct locker *locker; (locker = work->lockers); free(locker)) {
        work->lockers = locker->next;
        if (locker->destroy)
            locker->destroy(locker->scratch);
        free(locker->scratch);
    }
    for (struct segment *segment; (segment = work->segments); free(segment))
        work->segments = segment->next;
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
        return fail(error, status, "'%s' emitted over the limit of 1 GiB for one batch", name);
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

struct segment *work_new_segment(struct work *work, uint64_t first, uint64_t end)
{
    struct segment *segment = calloc(1, sizeof *segment + work->view.result_size);
    if (!segment) {
        work_fail(work, -ENOMEM);
        return NULL;
    }
    segment->first = first;
    segment->end = end;
    work_init_accumulator(work, segment->bytes);
    return segment;
}

static void combine_with_next(const struct work *work, struct segment *left)
{
    struct segment *right = left->next;
    work->routine->entry.combine(&work->view, left->bytes, right->bytes);
    fp_mode_reset();
    left->end = right->end;
    left->next = right->next;
    free(right);
}

/* In a deterministic reduction, only the two halves of an aligned block may be combined. */
static bool may_combine_with_next(const struct work *work, const struct segment *left)
{
    const struct segment *right = left->next;
    const uint64_t size = left->end - left->first;
    return right && right->first == left->end &&
           (!work->deterministic ||
            (right->end - right->first == size && left->first / size % 2 == 0));
}

void work_deposit(struct work *work, struct segment *segment)
{
    pthread_mutex_lock(&work->lock);
    struct segment **place = &work->segments;
    while (*place && (*place)->first < segment->first)
        place = &(*place)->next;
    segment->next = *place;
    *place = segment;

    /* The list has about as many segments as the job has pieces, so it is simply walked again. */
    for (struct segment *left = work->segments; left;) {
        if (may_combine_with_next(work, left)) {
            combine_with_next(work, left);
            left = work->segments;
        } else {
            left = left->next;
        }
    }
    pthread_mutex_unlock(&work->lock);
}

struct segment *work_merge(struct work *work, struct segment *one, struct segment *other)
{
    struct segment *left = one->first < other->first ? one : other;
    struct segment *right = left == one ? other : one;
    left->next = right;
    right->next = NULL;
    if (may_combine_with_next(work, left))
        combine_with_next(work, left);
    else
        work_deposit(work, right);
    return left;
}

struct segment *work_take_result(struct work *work)
{
    if (work_status(work) || !work->view.result_size)
        return NULL;
    if (!work->segments)
        return work_new_segment(work, 0, 0);
    /* What is left of a deterministic tree is its right edge, which is combined from the bottom. */
    while (work->segments->next) {
        struct segment *left = work->segments;
        while (left->next->next)
            left = left->next;
        combine_with_next(work, left);
    }
    struct segment *result = work->segments;
    work->segments = NULL;
    return result;
}

struct locker *work_take_locker(struct work *work)
{
    pthread_mutex_lock(&work->lock);
    struct locker *locker = work->lockers;
    if (locker)
        work->lockers = locker->next;
    else if ((locker = calloc(1, sizeof *locker)))
        locker->number = work->locker_count++;
    pthread_mutex_unlock(&work->lock);
    if (!locker)
        work_fail(work, -ENOMEM);
    return locker;
}

void work_return_locker(struct work *work, struct locker *locker)
{
    pthread_mutex_lock(&work->lock);
    locker->next = work->lockers;
    work->lockers = locker;
    pthread_mutex_unlock(&work->lock);
}
