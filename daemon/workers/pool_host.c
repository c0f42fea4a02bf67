/*
 * common/runtime/host.h says when the runtime makes each of these calls. There are two ways in
 * which a job gives up a seat. Between callbacks, should_requeue() sends the strand to the back of
 * its flow's queue, and the thread goes on to other work. Inside a callback the strand cannot leave
 * its thread, so yield_in_callback() *pauses* the thread itself, and a spare gets the seat.
 */
#include "daemon/workers/pool_host.h"

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/completion.h"
#include "daemon/pool/load_sample.h"
#include "daemon/workers/seat_limit.h"
#include "daemon/workers/waiting.h"

/* To ask for seats, a flow queues at most one task for every so many seats of the pool. */
#define SEATS_PER_QUEUED_TASK 8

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

/* A worker that helps with a join is in the job already. */
static bool try_to_enter(void *context, struct worker *worker)
{
    struct worker_state *state = worker->context;
    return state->depth || seat_limit_try(state, context);
}

/* A limit may have come since try_to_enter(), and the monitor may have found no job to stop. */
static struct host_thread *enter(void *context, struct worker *worker, uint64_t now)
{
    struct host_thread *thread = worker_state_enter(context, worker, now);
    seat_limit_alert_monitor(worker_state_of(thread));
    return thread;
}

static bool has_room(void *context)
{
    return account_may_have_seat(((const struct pool_job *)context)->account, NULL);
}

static void leave(struct host_thread *thread)
{
    struct worker_state *state = worker_state_of(thread);
    if (state->depth == 1)
        seat_limit_release(state);
    worker_state_leave(thread);
}

static uint64_t read_meter(struct host_thread *thread, uint64_t callbacks, uint64_t now)
{
    struct worker_state *state = worker_state_of(thread);
    atomic_fetch_add_explicit(&state->pool->seats[state->worker->seat].chunks, callbacks,
                              memory_order_relaxed);
    return meter_read(&state->meter, state->job, now);
}

static int report_follow_ups(void *context, int32_t change)
{
    struct pool_job *job = context;
    struct quota *quota = &job->account->quota;
    atomic_fetch_add_explicit(&job->follow_ups, change, memory_order_relaxed);
    quota_add(quota, RESOURCE_FOLLOW_UPS, change);
    /*
     * The quota has the change already, so nothing more is asked for. job_describe() has the words.
     */
    return change > 0 ? quota_check(quota, RESOURCE_FOLLOW_UPS, 0, &(struct error){ 0 }) : 0;
}

static bool is_crowded(void *context, uint64_t now)
{
    const struct pool_job *job = context;
    return pool_status_is_crowded(job->pool->status, flow_served_rank(job->flow), now);
}

/*
 * Whether the seat is still the worker's to use, and it is no other flow's turn. A busy worker
 * never looks for work, so this is also where it samples the load and updates its view of the
 * flows.
 */
static bool keeps_seat(struct worker_state *state, uint64_t now)
{
    struct pool *pool = state->pool;
    state->cursor.seat = state->worker->seat;
    load_sample_if_due(pool, &state->cursor.view, now);
    watch_refresh(&pool->watch, &state->cursor.view);
    return !worker_is_surplus(state->worker) && seat_limit_try(state, state->job) &&
           !seat_limit_is_exceeded(state->job->account) &&
           !shares_is_outranked(&pool->shares, &state->cursor, state->job->flow, RANK_BATCH);
}

/*
 * If several flows want the pool, moves a task from the worker's deque to its flow's queue, unless
 * that has `most` already. Only idle workers steal from deques. A worker that is busy with another
 * flow gives up its seat only to work in a queue, so this is how a flow gets the seats that it is
 * owed.
 */
static void ask_for_more_seats(struct worker_state *state, size_t most)
{
    if (atomic_load_explicit(&state->pool->is_contended, memory_order_relaxed) &&
        task_queue_push_oldest(&state->job->flow->tasks, state->worker, most))
        scheduler_notify(state->pool->scheduler);
}

static bool should_requeue(struct host_thread *thread, bool is_slice_over, uint64_t now)
{
    struct worker_state *state = worker_state_of(thread);
    struct pool *pool = state->pool;
    struct flow *flow = state->job->flow;
    /* In the middle of a slice, only flows of a higher rank count. */
    if (!is_slice_over)
        return shares_is_outranked(&pool->shares, &state->cursor, flow, flow_served_rank(flow) + 1);

    atomic_store_explicit(&thread->is_yield_requested, false, memory_order_relaxed);
    if (!keeps_seat(state, now))
        return true;
    /* The flow's own jobs take turns as well. */
    const bool has_other_work = seat_limit_has_other_work(pool, flow, state->worker->seat);
    ask_for_more_seats(state, divide_up(pool->seat_count, SEATS_PER_QUEUED_TASK));
    return has_other_work;
}

/*
 * Pauses the worker until its flow's next turn, if it should not keep its seat now. Returns false
 * only if it should pause and cannot. Jobs in the flow's own queue are no reason to pause: each of
 * them would then start and be paused in turn, and tie up a thread.
 */
static bool pause_if_due(struct worker_state *state, uint64_t now)
{
    /*
     * A callback may fork inside a blocking region, and a thread cannot pause there. Normally it
     * has given up its seat already. It has not if its client was at the limit on threads.
     */
    if (state->wait.depth && !atomic_load(&state->meter.is_waiting))
        return false;
    /* Even with a right to its seat, it pauses now and then for a paused thread of its own flow. */
    if (!state->wait.depth && (!keeps_seat(state, now) || wait_claim_swap(state, now)))
        return wait_for_turn(state);
    /*
     * The task that this moves may be a fork. The join can take that back only from the front of
     * the queue, so it moves only into an empty queue.
     */
    ask_for_more_seats(state, 1);
    return true;
}

static void yield_in_callback(struct host_thread *thread)
{
    struct worker_state *state = worker_state_of(thread);
    const uint64_t now = now_ns();
    meter_charge(&state->meter, state->job, now);
    if (!job_is_aborted(&state->job->base) && !pause_if_due(state, now))
        return; /* The request stays unanswered, so that the monitor can evict the worker. */
    if (job_is_aborted(&state->job->base))
        fault_retire(); /* This stops the thread for good. */
    atomic_store_explicit(&thread->is_yield_requested, false, memory_order_relaxed);
}

const struct host *pool_host(void)
{
    static const struct host host = {
        .check_cancelled = check_cancelled,
        .reset_thread = reset_thread,
        .finish = job_complete,
        .try_to_enter = try_to_enter,
        .has_room = has_room,
        .enter = enter,
        .leave = leave,
        .read_meter = read_meter,
        .charge = meter_charge_time,
        .report_follow_ups = report_follow_ups,
        .is_crowded = is_crowded,
        .should_requeue = should_requeue,
        .yield_in_callback = yield_in_callback,
        .set_blocked = wait_set_blocked,
    };
    return &host;
}
