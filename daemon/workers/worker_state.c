#include "daemon/workers/worker_state.h"

#include "common/base/fp_mode.h"
#include "daemon/faults/module_env.h"

/* A worker that is in no job uses less of its stack than this. */
#define IDLE_STACK_SIZE (256 << 10)

/* Does what a worker needs before its first job. Needs the worker's lock. */
static void prepare_for_jobs(struct worker_state *state)
{
    list_init(&state->thread.spawners);
    state->thread.rescue_ticker = &state->pool->monitor_ticker;
    const char *end = state->guard.stack;
    const size_t depth = end ? (size_t)((char *)__builtin_frame_address(0) - end) : 0;
    state->deep_stack_size = depth - MIN(depth, IDLE_STACK_SIZE);
}

static void set_job(struct worker_state *state, struct pool_job *job, uint64_t now)
{
    const uint32_t seat = state->worker->seat;
    if (!state->entered_ns)
        guard_init_worker(&state->guard);
    HOLD_LOCK(&state->thread.lock);
    if (!state->entered_ns)
        prepare_for_jobs(state);
    state->job = job;
    state->entered_ns = now;
    atomic_store_explicit(&state->meter.seat, seat, memory_order_relaxed);
    atomic_store_explicit(&state->meter.until_ns, now, memory_order_relaxed);
    /* A seat that has just been closed may have missed the monitor's round. */
    atomic_store_explicit(&state->thread.is_yield_requested, seat >= state->pool->seat_count,
                          memory_order_relaxed);
    atomic_store_explicit(&state->guard.stop, STOP_NONE, memory_order_relaxed);
}

/* A job's first strand begins before any other exists, so only one worker finds `ready_ns` set. */
static void count_start(struct pool_job *job, uint64_t now)
{
    flow_count(job->flow, COUNT_STARTS, 1);
    flow_count(job->flow, COUNT_QUEUED_NS, now - MIN(job->ready_ns, now));
    job->ready_ns = 0;
}

struct host_thread *worker_state_enter(void *context, struct worker *worker, uint64_t now)
{
    struct pool_job *job = context;
    struct worker_state *state = worker->context;
    if (state->depth++ == 0) {
        if (job->ready_ns)
            count_start(job, now);
        set_job(state, job, now);
        module_env_enter(job->base.owner->routine->env, worker);
        fault_contain(&state->guard);
    }
    fp_mode_reset();
    return &state->thread;
}

void worker_state_leave(struct host_thread *thread)
{
    struct worker_state *state = worker_state_of(thread);
    if (--state->depth)
        return;
    fault_contain(NULL);
    module_env_enter(NULL, NULL);
    HOLD_LOCK(&thread->lock);
    state->job = NULL;
}

void worker_state_end_eviction(struct worker_state *state)
{
    struct flow *flow =
        atomic_load(&state->evicted_from) ? atomic_exchange(&state->evicted_from, NULL) : NULL;
    if (!flow)
        return;
    atomic_fetch_sub(&account_of(flow)->user->evicted, 1);
    /* This is step P1 for the work that the count held back. */
    atomic_fetch_sub(&flow->evicted, 1);
    scheduler_notify(state->pool->scheduler);
    account_unref(account_of(flow));
}

void worker_state_release(struct worker_state *state)
{
    watch_release(&state->pool->watch, &state->cursor.view);
    state->cursor.has_begun = false;
    worker_state_end_eviction(state);
}

/* The first flows' clients can wake the worker directly. The others have to send a Doorbell. */
uint32_t worker_state_list_wake_words(const struct worker_state *state, enum rank least_rank,
                                      struct wake_word out[static MAX_WAKE_WORDS])
{
    const struct watch_view *view = state->cursor.view;
    uint32_t count = 0;
    for (uint32_t i = 0; view && i < view->count && count < MAX_WAKE_WORDS; i++) {
        const struct channel *channel = account_of(view->flows[i])->channel;
        if (channel && flow_served_rank(view->flows[i]) >= least_rank) {
            const _Atomic uint32_t *word = &channel->wake_words[state->cursor.seat];
            out[count++] = (struct wake_word){ word, atomic_load(word) };
        }
    }
    return count;
}

bool workers_visit(struct workers *workers,
                   bool (*visit)(struct worker_state *state, void *context), void *context)
{
    for (uint32_t i = 0; i < atomic_load(&workers->count); i++) {
        HOLD_LOCK(&workers->states[i].thread.lock);
        if (workers->states[i].job && visit(&workers->states[i], context))
            return true;
    }
    return false;
}

static bool meter_now(struct worker_state *state, void *unused)
{
    (void)unused;
    meter_charge(&state->meter, state->job, now_ns());
    return false;
}

void workers_meter(struct workers *workers)
{
    workers_visit(workers, meter_now, NULL);
}

/* A retired thread's stack is left alone, since other threads may still have pointers into it. */
void workers_trim_stacks(struct workers *workers)
{
    for (uint32_t i = 0; i < atomic_load(&workers->count); i++) {
        struct worker_state *state = &workers->states[i];
        HOLD_LOCK(&state->thread.lock);
        if (!state->job && state->deep_stack_size && !atomic_load(&state->guard.fault))
            madvise(state->guard.stack, state->deep_stack_size, MADV_DONTNEED);
    }
}
