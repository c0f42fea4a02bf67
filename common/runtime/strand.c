#include "common/runtime/strand.h"

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"
#include "common/runtime/follow_up.h"
#include "common/runtime/fork.h"
#include "common/runtime/nested_loop.h"
#include "daemon/faults/fault.h"
#include "daemon/faults/module_env.h"
#include "daemon/pool/load_sample.h"

/* A flow that is owed seats asks for one in this many at a time. */
#define SEATS_PER_CLAIM 8

static bool is_cancelled(const ws_task *task)
{
    return !job_goes_on(strand_of(task)->job);
}

static void set_blocking(ws_task *task, bool blocking)
{
    struct strand *strand = strand_of(task);
    if (job_is_aborted(strand->job)) /* Here, and not later with a lock of the scheduler's. */
        fault_retire();
    if (blocking && strand->blocking++ == 0) {
        fork_offer_all(task);
        follow_ups_queue(strand);
        if (strand->let_go)
            strand->let_go(strand);
        wait_begin(strand->state);
    } else if (!blocking && strand->blocking && --strand->blocking == 0) {
        wait_end(strand->state);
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
    strand->join = (struct join_ref){ 0 };
    strand->usage = (struct usage){ 0 };
    strand->let_go = NULL;
    strand->blocking = 0;
    strand->follow_ups = 0;
    strand->ahead_of_shared = 0;
    strand->traits = job->work->routine->traits;
    strand->is_spawner = false;
}

uint64_t strand_enter(struct strand *strand, struct worker *worker)
{
    const uint64_t now = now_ns();
    strand->worker = worker;
    strand->state = &strand->job->pool->workers[worker->index];
    /* With no stock, every fork and join calls the runtime, which sees to the modes. */
    static const uint32_t always_low = FILL_LOW;
    strand->frame.task.stocked =
        strand->traits & TRAIT_SETS_FP_MODE ? &always_low : (const uint32_t *)&worker->fill;
    worker_state_enter(strand->state, strand->job, worker, now);
    if (strand->frame.follow_ups.count)
        follow_ups_list(strand);
    fp_mode_reset();
    return now;
}

static void leave(struct strand *strand)
{
    follow_ups_unlist(strand);
    if (job_is_aborted(strand->job))
        frame_drop(&strand->frame);
    else
        frame_leave(&strand->frame);
    follow_ups_report(strand);
    worker_state_leave(strand->state);
}

void strand_returned(struct strand *strand, int value)
{
    fp_mode_reset();
    if (strand->traits & TRAIT_CHANGES_THREAD)
        module_env_reset();
    while (strand->blocking) /* The callback returned from inside a region. */
        set_blocking(&strand->frame.task, false);
    if (value)
        job_fail(strand->job, value);
}

void strand_charge(struct strand *strand, uint64_t callbacks, uint64_t now)
{
    struct pool_seat *seat = &strand->job->pool->seats[strand->worker->seat];
    atomic_fetch_add_explicit(&seat->chunks, callbacks, memory_order_relaxed);
    strand->usage.ns += meter_read(strand->state, now);
    usage_charge_if_due(&strand->usage, strand->job);
}

static bool keeps_seat(const struct strand *strand, uint64_t now)
{
    struct pool *pool = strand->job->pool;
    struct worker_state *state = strand->state;
    struct flow *flow = strand->job->flow;
    load_sample_if_due(pool, state, now);
    watch_refresh(&pool->watch, &state->view);
    return !worker_is_surplus(strand->worker) &&
           !(state->view &&
             shares_is_outranked(&pool->shares, state->view, &state->cursor, flow, RANK_BATCH));
}

/* Busy workers give way to queues and not to deques, so a flow that is owed seats needs this. */
static void claim_more_seats(const struct strand *strand, size_t most)
{
    struct pool *pool = strand->job->pool;
    if (atomic_load_explicit(&pool->is_contended, memory_order_relaxed) &&
        flow_push_oldest(strand->job->flow, strand->worker, most))
        scheduler_notify(pool->scheduler);
}

/* A flow's own jobs take turns as well. */
bool strand_must_give_way(struct strand *strand, uint64_t now)
{
    atomic_store_explicit(&strand->state->is_yield_requested, false, memory_order_relaxed);
    if (keeps_seat(strand, now)) {
        struct pool *pool = strand->job->pool;
        const bool has_waiting = shares_is_runnable(&pool->shares, strand->job->flow);
        claim_more_seats(strand, divide_up(pool->seat_count, SEATS_PER_CLAIM));
        if (!has_waiting)
            return false;
    }
    usage_charge(&strand->usage, strand->job);
    leave(strand);
    return true;
}

/* The flow's own queued jobs do not stop it, or each of them would come to have a thread. */
static bool may_go_on(const struct strand *strand, uint64_t now)
{
    struct worker_state *state = strand->state;
    if (state->wait_depth) /* It has kept its seat if the client is at its limit on threads. */
        return atomic_load(&state->is_waiting);
    return keeps_seat(strand, now) && !worker_state_claim_swap(state, now);
}

void strand_answer_request(struct strand *strand)
{
    struct worker_state *state = strand->state;
    const uint64_t now = now_ns();
    meter_charge(state, now);
    if (!job_is_aborted(strand->job)) {
        fork_offer_all(&strand->frame.task);
        if (may_go_on(strand, now))
            claim_more_seats(strand, 1); /* A joiner can take its child back only from the front. */
        else if (!wait_for_turn(state))
            return; /* Unanswered, so that it can be evicted. */
    }
    if (job_is_aborted(strand->job))
        fault_retire();
    atomic_store_explicit(&state->is_yield_requested, false, memory_order_relaxed);
}

/* Hands on its follow-ups. Returns whether the job still counts a strand for it. */
static bool pass_on(struct strand *strand, bool is_counted)
{
    if (!strand->frame.follow_ups.count)
        return is_counted;
    usage_charge(&strand->usage, strand->job);
    if (!is_counted)
        job_add_strand(strand->job);
    if (follow_ups_take_over(strand))
        return false;
    if (!is_counted)
        job_drop_strand(strand->job);
    return is_counted;
}

void strand_end(struct strand *strand)
{
    struct job *job = strand->job;
    struct worker *worker = strand->worker;
    const bool is_in_tree = strand->join.node;
    if (is_in_tree) {
        strand->usage.segment = strand->frame.segment;
        strand->frame.segment = NULL;
    }
    leave(strand);
    if (!pass_on(strand, !is_in_tree) && !is_in_tree)
        return;

    /* The worker on the CPU where the waiter sleeps can wake it far more cheaply than any other. */
    struct scheduler *scheduler = job->pool->scheduler;
    const uint32_t waiter =
        job->slot ? atomic_load_explicit(&job->slot->waiter_seat, memory_order_relaxed) : NO_SEAT;
    if (!join_ref_end(strand->join, strand->usage, job, worker, waiter == worker->seat) ||
        !job_end_strand(job, worker))
        return;
    /* The waiter wants its CPU back. */
    scheduler_stop_spinning(scheduler, waiter);
    if (waiter == worker->seat)
        worker_yield_cpu(worker);
}

uint64_t strand_end_child(struct strand *strand)
{
    leave(strand);
    if (pass_on(strand, strand->job->max_strands))
        job_drop_strand(strand->job);
    return strand->usage.ns;
}
