#include "daemon/workers/pool_host.h"

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/completion.h"
#include "daemon/pool/load_sample.h"
#include "daemon/workers/waiting.h"

/* A flow that is owed seats asks for one in this many at a time. */
#define SEATS_PER_CLAIM 8

static int check_cancelled(void *context)
{
    const struct pool_job *job = context;
    return atomic_load(&job->account->closed) ? -ECONNRESET : 0;
}

static void reset_thread(void *context)
{
    const struct pool_job *job = context;
    fp_mode_reset();
    if (job->base.owner->routine->traits & TRAIT_CHANGES_THREAD)
        module_env_reset();
}

static uint64_t read_meter(struct host_thread *thread, uint64_t callbacks, uint64_t now)
{
    struct worker_state *state = worker_state_of(thread);
    atomic_fetch_add_explicit(&state->pool->seats[state->worker->seat].chunks, callbacks,
                              memory_order_relaxed);
    return meter_read(&state->meter, state->job, now);
}

static int count_follow_ups(void *context, int32_t change)
{
    struct pool_job *job = context;
    struct quota *quota = &job->account->quota;
    atomic_fetch_add_explicit(&job->follow_ups, change, memory_order_relaxed);
    quota_add(quota, RESOURCE_FOLLOW_UPS, change);
    return change > 0 ? quota_check(quota, RESOURCE_FOLLOW_UPS, 0, &(struct error){ 0 }) : 0;
}

static bool is_crowded(void *context, uint64_t now)
{
    const struct pool_job *job = context;
    return pool_status_is_crowded(job->pool->status, job->flow->rank, now);
}

/* Whether the seat is still the worker's to use, and no other flow has a better claim to it. */
static bool keeps_seat(struct worker_state *state, uint64_t now)
{
    struct pool *pool = state->pool;
    load_sample_if_due(pool, &state->cursor.view, now);
    watch_refresh(&pool->watch, &state->cursor.view);
    return !worker_is_surplus(state->worker) &&
           !shares_is_outranked(&pool->shares, &state->cursor, state->job->flow, RANK_BATCH);
}

/*
 * Moves a task from the worker's deque to its flow's queue, unless that has `most` already. Busy
 * workers yield to queues and not to deques, so this is how a flow gets the seats that it is owed.
 */
static void claim_more_seats(struct worker_state *state, size_t most)
{
    if (atomic_load_explicit(&state->pool->is_contended, memory_order_relaxed) &&
        task_queue_push_oldest(&state->job->flow->tasks, state->worker, most))
        scheduler_notify(state->pool->scheduler);
}

static bool should_yield(struct host_thread *thread, bool is_slice_over, uint64_t now)
{
    struct worker_state *state = worker_state_of(thread);
    struct pool *pool = state->pool;
    struct flow *flow = state->job->flow;
    if (!is_slice_over)
        return shares_is_outranked(&pool->shares, &state->cursor, flow, flow->rank + 1);

    atomic_store_explicit(&thread->is_yield_requested, false, memory_order_relaxed);
    if (!keeps_seat(state, now))
        return true;
    /* The flow's own jobs take turns as well. */
    const bool has_other_work = shares_is_runnable(&pool->shares, flow);
    claim_more_seats(state, divide_up(pool->seat_count, SEATS_PER_CLAIM));
    return has_other_work;
}

/*
 * Pauses the worker if it has no right to its seat. The flow's own queued jobs are no reason for
 * that, or each of them would come to have a thread. Returns false if it should pause and cannot.
 */
static bool pause_if_due(struct worker_state *state, uint64_t now)
{
    /* In a wait, it still has its seat only if the client is at its limit on threads. */
    if (state->wait.depth && !atomic_load(&state->meter.is_waiting))
        return false;
    if (!state->wait.depth && (!keeps_seat(state, now) || wait_claim_swap(state, now)))
        return wait_for_turn(state);
    claim_more_seats(state, 1); /* A joiner can take its child back only from the queue's front. */
    return true;
}

static void yield(struct host_thread *thread)
{
    struct worker_state *state = worker_state_of(thread);
    const uint64_t now = now_ns();
    meter_charge(&state->meter, state->job, now);
    if (!job_is_aborted(&state->job->base) && !pause_if_due(state, now))
        return; /* The request stays unanswered, so that the monitor can evict the worker. */
    if (job_is_aborted(&state->job->base))
        fault_retire();
    atomic_store_explicit(&thread->is_yield_requested, false, memory_order_relaxed);
}

const struct host *pool_host(void)
{
    static const struct host host = {
        .check_cancelled = check_cancelled,
        .reset_thread = reset_thread,
        .finish = job_complete,
        .enter = worker_state_enter,
        .leave = worker_state_leave,
        .read_meter = read_meter,
        .charge = meter_charge_time,
        .count_follow_ups = count_follow_ups,
        .is_crowded = is_crowded,
        .should_yield = should_yield,
        .yield = yield,
        .set_blocked = wait_set_blocked,
    };
    return &host;
}
