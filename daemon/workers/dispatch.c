#include "daemon/workers/dispatch.h"

#include "daemon/jobs/ring.h"
#include "daemon/pool/load_sample.h"
#include "daemon/pool/pool_status.h"
#include "daemon/workers/lending.h"
#include "daemon/workers/pool_host.h"

#define STATES_SIZE (SCHEDULER_MAX_WORKERS * sizeof(struct worker_state))

/* What it costs to start and end a job that does nothing. */
#define TURN_NS 500

/* Returns the worker's state, which is set up the first time that the worker looks for work. */
static struct worker_state *state_of(struct workers *workers, struct worker *worker)
{
    if (!worker->context) {
        struct worker_state *fresh = worker->context = &workers->states[worker->index];
        fresh->pool = workers->pool;
        fresh->worker = worker;
        fault_claim_thread();
        uint32_t count = atomic_load(&workers->count);
        while (count <= worker->index &&
               !atomic_compare_exchange_weak(&workers->count, &count, worker->index + 1))
            continue;
    }
    struct worker_state *state = worker->context;
    state->cursor.seat = worker->seat;
    return state;
}

/* Returns the flag, and flips it. */
static bool take_turn(_Atomic bool *flag)
{
    const bool value = atomic_load_explicit(flag, memory_order_relaxed);
    atomic_store_explicit(flag, !value, memory_order_relaxed);
    return value;
}

/*
 * A paused client's flow is served only for a cancelled job, whose tasks may be anywhere in its two
 * queues. The other jobs' tasks are refused, and go round to the back.
 */
static struct task *take_from_paused_client(struct pool *pool, struct flow *flow)
{
    struct task *task =
        take_turn(&flow->ring_first) ? task_queue_pop(&flow->paused, NULL) : ring_take(pool, flow);
    return task ? task : task_queue_pop(&flow->tasks, NULL);
}

/* Paused threads go first. Loans, the ring and the queue take turns, so that none starves. */
static struct task *take_from(struct pool *pool, struct flow *flow, uint32_t seat)
{
    if (atomic_load(&account_of(flow)->is_paused))
        return take_from_paused_client(pool, flow);
    struct task *task = task_queue_pop(&flow->paused, NULL);
    if (task)
        return task;
    const bool has_queued = task_queue_has_task(&flow->tasks);
    if (flow_wants_loan(flow, seat) &&
        (!(has_queued || flow_next_slot(flow)) || take_turn(&flow->loan_first)))
        return lending_take(pool, flow, seat);
    task = !has_queued || take_turn(&flow->ring_first) ? ring_take(pool, flow) : NULL;
    return task ? task : task_queue_pop(&flow->tasks, NULL);
}

static struct task *take(void *context, struct worker *worker)
{
    struct worker_state *state = state_of(context, worker);
    struct pool *pool = state->pool;
    worker_state_end_eviction(state);
    watch_refresh(&pool->watch, &state->cursor.view);
    struct flow *flow = shares_choose(&pool->shares, &state->cursor);
    if (!flow)
        return NULL;
    struct task *task = take_from(pool, flow, worker->seat);
    if (state->cursor.view->count > 1) {
        shares_charge(&pool->shares, flow, TURN_NS);
        /* A monitor that is stopping sees that this seat is awake, or else this sees the stop. */
        ticker_keep_running(&pool->monitor_ticker);
    }
    load_sample_if_due(pool, &state->cursor.view, now_ns());
    return task;
}

static bool has_work(void *context, struct worker *worker)
{
    struct worker_state *state = state_of(context, worker);
    watch_refresh(&state->pool->watch, &state->cursor.view);
    return shares_has_runnable(&state->pool->shares, &state->cursor);
}

static void announce(void *context, uint32_t seat, enum seat_state state)
{
    const struct workers *workers = context;
    pool_status_announce(workers->pool->status, seat, state);
}

static uint32_t release(void *context, struct worker *worker,
                        struct wake_word wake_words[static MAX_WAKE_WORDS])
{
    struct worker_state *state = state_of(context, worker);
    const uint32_t count = worker_state_list_wake_words(state, RANK_BATCH, wake_words);
    worker_state_release(state);
    return count;
}

int workers_start(struct workers *workers, const struct scheduler_options *options,
                  struct error *error)
{
    if (!(workers->states = map_zeros(STATES_SIZE)))
        return fail_memory(error);
    const struct task_source source = { workers, take, has_work, announce, release };
    return pool_init(workers->pool, options, &source, pool_host(), error);
}

void workers_stop(struct workers *workers)
{
    pool_deinit(workers->pool);
    for (; workers->count; workers->count--)
        free(workers->states[workers->count - 1].guard.signal_stack);
    if (workers->states)
        munmap(workers->states, STATES_SIZE);
    workers->states = NULL;
}
