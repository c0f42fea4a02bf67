#include "daemon/workers/dispatch.h"

#include "daemon/jobs/ring.h"
#include "daemon/pool/load_sample.h"
#include "daemon/pool/pool_status.h"
#include "daemon/workers/pool_host.h"

#define STATES_SIZE (SCHEDULER_MAX_WORKERS * sizeof(struct worker_state))

/* What it costs to start and end a job that does nothing. */
#define TURN_NS 500

/* Returns the worker's state, which is set up the first time that the worker looks for work. */
static struct worker_state *state_of(struct workers *workers, struct worker *worker)
{
    if (!worker->context) {
        struct worker_state *state = worker->context = &workers->states[worker->index];
        state->pool = workers->pool;
        state->worker = worker;
        fault_claim_thread();
        uint32_t count = atomic_load(&workers->count);
        while (count <= worker->index &&
               !atomic_compare_exchange_weak(&workers->count, &count, worker->index + 1))
            continue;
    }
    return worker->context;
}

/* Paused threads go first. The ring and the queue take turns, so that neither starves the other. */
static struct task *take_from(struct pool *pool, struct flow *flow)
{
    struct task *task = task_queue_pop(&flow->paused, NULL);
    if (task || !task_queue_has_task(&flow->tasks))
        return task ? task : ring_take(pool, flow);
    const bool ring_first = atomic_load_explicit(&flow->ring_first, memory_order_relaxed);
    atomic_store_explicit(&flow->ring_first, !ring_first, memory_order_relaxed);
    task = ring_first ? ring_take(pool, flow) : NULL;
    return task ? task : task_queue_pop(&flow->tasks, NULL);
}

static struct task *take(void *context, struct worker *worker)
{
    struct worker_state *state = state_of(context, worker);
    struct pool *pool = state->pool;
    worker_state_end_eviction(state);
    watch_refresh(&pool->watch, &state->cursor.view);
    struct flow *flow = shares_choose(&pool->shares, &state->cursor, worker->seat);
    if (!flow)
        return NULL;
    struct task *task = take_from(pool, flow);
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

/* The first flows' clients can wake the worker directly. The others have to send a Doorbell. */
static uint32_t release(void *context, struct worker *worker,
                        struct wake_word wake_words[static SCHEDULER_MAX_WAKE_WORDS])
{
    struct worker_state *state = state_of(context, worker);
    const struct watch_view *view = state->cursor.view;
    uint32_t count = 0;
    for (uint32_t i = 0; view && i < view->count && count < SCHEDULER_MAX_WAKE_WORDS; i++) {
        const struct channel *channel = account_of(view->flows[i])->channel;
        if (channel) {
            const _Atomic uint32_t *word = &channel->wake_words[worker->seat];
            wake_words[count++] = (struct wake_word){ word, atomic_load(word) };
        }
    }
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
