#include "common/runtime/nested_loop.h"

#include "common/base/fp_mode.h"
#include "common/runtime/fork.h"
#include "common/runtime/strand.h"

/* What all the parts of one nested loop share. */
struct nest {
    struct span span;
    int (*fn)(ws_task *task, int64_t begin, int64_t end, void *arg);
    void *arg;
    const struct loop_closure *closure; /* Unless NULL, this takes the place of `fn`. */
    struct fp_mode fp_mode;             /* The floating-point modes in which each chunk starts. */
    /*
     * The first value other than 0 that a chunk returned. Any part may set it. The loads are
     * relaxed, since the joins order the last one, and the others only stop the loop early.
     */
    _Atomic int value;
    /*
     * The pace of the part that ended last, with its units in the high half and its nanoseconds in
     * the low. A part that was forked without a pace starts from it. It only steers, so it is
     * relaxed.
     */
    _Atomic uint64_t pace;
};

/* A range of the loop's units that one call of run_part() runs. */
struct part {
    struct nest *nest;
    uint32_t first, units;
    struct pace pace;
    void *
        *partial; /* Where a closure keeps the result of this part, and of those just before it. */
};

static void fail_nest(struct nest *nest, int value)
{
    int none = 0;
    atomic_compare_exchange_strong(&nest->value, &none, value);
}

/*
 * Whether to fork half of the part. As in loop.c, a part that is worth splitting is split when
 * thieves would find nothing, or before a chunk that may be long.
 */
static bool should_split(const struct part *part, const ws_task *task)
{
    const struct worker *worker = strand_of(task)->worker;
    if (part->units < 2 || !pace_exceeds(part->pace, part->units, SPLIT_NS))
        return false;
    return worker_deque_is_empty(worker) ||
           (pace_exceeds(part->pace, 1, CHUNK_TARGET_NS) &&
            !atomic_load_explicit(&worker->fill, memory_order_relaxed));
}

static int run_chunk(ws_task *task, const struct part *part, uint32_t units)
{
    const struct nest *nest = part->nest;
    const int64_t begin = span_index(&nest->span, part->first);
    const int64_t end = span_index(&nest->span, part->first + units);
    if (nest->closure)
        return loop_closure_call(nest->closure, begin, end, part->partial);
    return ws_cancelled(task) ? ECANCELED : nest->fn(task, begin, end, nest->arg);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves the units. */
static int run_part(ws_task *task, void *argument)
{
    struct part part = *(const struct part *)argument;
    struct nest *nest = part.nest;
    if (!part.pace.units) {
        const uint64_t packed = atomic_load_explicit(&nest->pace, memory_order_relaxed);
        part.pace = (struct pace){ (uint32_t)(packed >> 32), (uint32_t)packed };
    }

    uint64_t now = now_ns();
    while (part.units && !atomic_load_explicit(&nest->value, memory_order_relaxed)) {
        if (should_split(&part, task)) {
            void *upper_partial = NULL;
            struct part upper = part;
            upper.partial = &upper_partial;
            part.units -= upper.units /= 2;
            upper.first += part.units;
            ws_child child;
            ws_fork(task, &child, run_part, &upper);
            run_part(task, &part);
            ws_join(task, &child);
            loop_closure_merge(nest->closure, part.partial, upper_partial);
            return 0;
        }
        if (strand_is_asked_to_yield(strand_of(task)))
            fork_offer_and_yield(task);
        const uint32_t units = span_next_chunk(&nest->span, part.pace, part.units, false);
        const int value = run_chunk(task, &part, units);
        fp_mode_set(nest->fp_mode);
        if (value)
            fail_nest(nest, value);
        const uint64_t start = now;
        now = now_ns();
        part = (struct part){ nest, part.first + units, part.units - units,
                              pace_of(units, now - start), part.partial };
    }
    atomic_store_explicit(&nest->pace, (uint64_t)part.pace.units << 32 | MIN(part.pace.ns, SECOND),
                          memory_order_relaxed);
    return 0;
}

static int run_nest(ws_task *task, struct nest *nest, void **partial)
{
    nest->fp_mode = fp_mode_get();
    /* A strand without a worker has nobody to share with, so its first unit is the whole loop. */
    const struct worker *worker = strand_of(task)->worker;
    if (!worker)
        nest->span.units = MIN(nest->span.units, 1);
    else if (worker_deque_is_empty(worker)) /* Otherwise thieves have other work. */
        span_limit_chunks(&nest->span, (struct pace){ 0 }, *worker->seat_count);
    run_part(task, &(struct part){ .nest = nest, .units = nest->span.units, .partial = partial });
    return atomic_load_explicit(&nest->value, memory_order_relaxed);
}

int nested_loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                int (*fn)(ws_task *, int64_t, int64_t, void *), void *arg)
{
    struct nest nest = { .span = span_between(begin, end, min_grain, SPAN_MAX_UNITS),
                         .fn = fn,
                         .arg = arg };
    return run_nest(task, &nest, &(void *){ NULL });
}

int nested_closure_loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                        const struct loop_closure *closure, void **partial)
{
    struct nest nest = { .span = span_between(begin, end, min_grain, SPAN_MAX_UNITS),
                         .closure = closure };
    return run_nest(task, &nest, partial);
}
