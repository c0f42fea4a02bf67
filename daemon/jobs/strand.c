#include "daemon/jobs/strand.h"

#include "daemon/jobs/census.h"
#include "daemon/jobs/follow_up.h"
#include "daemon/jobs/fork.h"
#include "daemon/jobs/nested_loop.h"

/* Long enough for a piece that is not worth splitting to end. */
#define LINGER_NS (2 * SPLIT_NS)

static bool is_cancelled(const ws_task *task)
{
    return !job_goes_on(strand_of(task)->job);
}

static void set_blocking(ws_task *task, bool blocking)
{
    struct strand *strand = strand_of(task);
    if (blocking && strand->blocking++ == 0) {
        fork_offer_all(task);
        follow_ups_queue(strand);
        if (strand->let_go)
            strand->let_go(strand);
        strand->blocked_ns = now_ns();
        worker_leave_seat(strand->worker);
    } else if (!blocking && strand->blocking && --strand->blocking == 0) {
        worker_return_to_seat(strand->worker);
        strand->excused_ns += now_ns() - strand->blocked_ns;
    }
}

void strand_init(struct strand *strand, struct job *job)
{
    static const struct ws_runtime_ runtime = {
        .struct_size = sizeof runtime,
        .cancelled = is_cancelled,
        .next = frame_next,
        .emit = frame_emit,
        .fork = fork_child,
        .join = fork_join,
        .loop = nested_loop,
        .spawn = follow_ups_spawn,
        .blocking = set_blocking,
        .slot = frame_slot,
        .scratch = frame_scratch,
    };
    frame_init(&strand->frame, job->work, &runtime);
    strand->job = job;
    strand->let_go = NULL;
    strand->unoffered = NULL;
    strand->blocking = 0;
    strand->excused_ns = 0;
}

void strand_returned(struct strand *strand, int value)
{
    while (strand->blocking) /* The callback returned from inside a region. */
        set_blocking(&strand->frame.task, false);
    if (value)
        job_fail(strand->job, value);
}

void strand_charge(struct strand *strand, uint64_t callbacks, uint64_t ns)
{
    struct job *job = strand->job;
    struct pool_seat *seat = &job->pool->seats[strand->worker->seat];
    ns -= MIN(ns, strand->excused_ns);
    strand->excused_ns = 0;
    atomic_fetch_add_explicit(&seat->chunks, callbacks, memory_order_relaxed);
    atomic_fetch_add_explicit(&seat->cpu_ns, ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&job->cpu_ns, ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&job->account->cpu_ns, ns, memory_order_relaxed);
}

bool strand_must_give_way(struct strand *strand, uint64_t now)
{
    census_take_if_due(strand->job->pool, strand->worker, now);
    if (!worker_should_give_way(strand->worker))
        return false;
    frame_leave(&strand->frame);
    return true;
}

/*
 * For the worker on the CPU where the job's waiter sleeps, which can wake it far more cheaply than
 * any other: waits a moment for a last strand that has nothing left to share, so as to end after
 * it.
 */
static void linger(const struct job *job)
{
    const uint64_t start = now_ns();
    while (atomic_load_explicit(&job->strands, memory_order_relaxed) == 2 &&
           now_ns() - start < LINGER_NS)
        continue;
}

void strand_end(struct strand *strand)
{
    struct job *job = strand->job;
    struct worker *worker = strand->worker;
    frame_leave(&strand->frame);
    if (follow_ups_take_over(strand))
        return;

    struct scheduler *scheduler = job->pool->scheduler;
    const uint32_t waiter =
        job->slot ? atomic_load_explicit(&job->slot->waiter_seat, memory_order_relaxed) : NO_SEAT;
    if (waiter == worker->seat && job->routine->kind == KIND_LOOP)
        linger(job);
    if (!job_end_strand(job))
        return;
    /* The waiter wants its CPU back. */
    scheduler_vacate(scheduler, waiter);
    if (waiter == worker->seat)
        worker_yield_cpu(worker);
}
