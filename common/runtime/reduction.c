#include "common/runtime/reduction.h"

#include <search.h>

void reduction_init_bytes(const struct job *job, void *bytes)
{
    if (!job->routine->entry.init)
        return;
    job->routine->entry.init(&job->view, bytes);
    job->host->reset_thread(job->context);
}

struct accumulator *reduction_new_accumulator(struct job *job, uint64_t first, uint64_t end)
{
    struct accumulator *accumulator = calloc(1, sizeof *accumulator + job->view.result_size);
    if (!accumulator) {
        job_fail(job, -ENOMEM);
        return NULL;
    }
    *accumulator = (struct accumulator){ .first = first, .end = end };
    reduction_init_bytes(job, accumulator->bytes);
    return accumulator;
}

/* Adds `right` to `left`, and frees `right`. */
static void combine(const struct job *job, struct accumulator *left, struct accumulator *right)
{
    job->routine->entry.combine(&job->view, left->bytes, right->bytes);
    job->host->reset_thread(job->context);
    free(right);
}

/* In a deterministic reduction, only the two halves of an aligned block may be joined. */
static bool may_join(const struct job *job, const struct accumulator *left,
                     const struct accumulator *right)
{
    if (!left || !right || right->first != left->end)
        return false;
    const uint64_t size = left->end - left->first;
    return !(job->flags & JOB_DETERMINISTIC) ||
           (size && right->end - right->first == size && left->first / size % 2 == 0);
}

static struct accumulator *join(struct job *job, struct accumulator *left,
                                struct accumulator *right)
{
    left->end = right->end;
    combine(job, left, right);
    return left;
}

/*
 * Accumulators that overlap compare equal, so a key of one unit finds the one that has that unit.
 */
static int compare(const void *left, const void *right)
{
    const struct accumulator *a = left, *b = right;
    return a->end <= b->first ? -1 : b->end <= a->first;
}

static struct accumulator *find(const struct job *job, uint64_t unit)
{
    struct accumulator *const *found =
        tfind(&(struct accumulator){ .first = unit, .end = unit + 1 }, &job->partials, compare);
    return found ? *found : NULL;
}

void reduction_deposit(struct job *job, struct accumulator *accumulator)
{
    if (job->routine->kind == KIND_LOOP &&
        accumulator->end - accumulator->first == job->span.units) {
        job->result = accumulator; /* It is the only one. */
        return;
    }
    HOLD_LOCK(&job->partials_lock);
    for (;;) {
        struct accumulator *left = accumulator->first ? find(job, accumulator->first - 1) : NULL;
        struct accumulator *right = find(job, accumulator->end);
        const bool joins_left = may_join(job, left, accumulator);
        if (!joins_left && !may_join(job, accumulator, right))
            break;
        tdelete(joins_left ? left : right, &job->partials, compare);
        accumulator = joins_left ? join(job, left, accumulator) : join(job, accumulator, right);
    }
    struct accumulator **place = tsearch(accumulator, &job->partials, compare);
    if (!place) {
        job_fail(job, -ENOMEM);
        free(accumulator);
    } else if (*place != accumulator) { /* A client has given two batches the same indices. */
        combine(job, *place, accumulator);
    }
}

struct accumulator *reduction_merge(struct job *job, struct accumulator *one,
                                    struct accumulator *other)
{
    struct accumulator *left = one->first < other->first ? one : other;
    struct accumulator *right = left == one ? other : one;
    if (may_join(job, left, right))
        return join(job, left, right);
    reduction_deposit(job, right);
    return left;
}

/* A comparison that sends a search down the tree's right edge, and notes the last node there. */
static int note_last(const void *last, const void *accumulator)
{
    *(const void **)last = accumulator;
    return 1;
}

static struct accumulator *take_last(struct job *job)
{
    struct accumulator *last = NULL;
    tfind(&last, &job->partials, note_last);
    if (last)
        tdelete(last, &job->partials, compare);
    return last;
}

void reduction_finish(struct job *job)
{
    struct accumulator *result = job->result ? job->result : take_last(job);
    /* What is left of a deterministic tree is its right edge, which is combined from the bottom. */
    for (struct accumulator *left; (left = take_last(job));)
        result = join(job, left, result);
    job->result = result ? result : reduction_new_accumulator(job, 0, 0);
}
