#include "daemon/workers/worker_state.h"

#include <sys/mman.h>

#include "daemon/faults/module_env.h"
#include "daemon/jobs/job.h"

#define SWAP_NS (4 * MONITOR_NS)

/* A swap needs a spare. The last one's may only be waiting for a CPU, so none is started sooner. */
#define NEW_SPARE_NS (100 * SWAP_NS)

/* Less work than this cannot touch much memory. */
#define NOTABLE_WORK_NS (UINT64_C(1) << 23)

/* A worker that is in no job uses less of its stack than this. */
#define IDLE_STACK_SIZE (256 << 10)

/* Needs the post's lock. */
static void measure_stack(struct worker_state *state)
{
    const char *end = state->guard.stack;
    const size_t depth = end ? (size_t)((char *)__builtin_frame_address(0) - end) : 0;
    state->deep_stack_size = depth - MIN(depth, IDLE_STACK_SIZE);
}

void worker_state_enter(struct worker_state *state, struct job *job, struct worker *worker,
                        uint64_t now)
{
    if (state->depth++)
        return;
    const bool is_first = !state->worker;
    if (is_first) {
        state->worker = worker;
        guard_init_worker(&state->guard);
    }
    pthread_mutex_lock(&state->lock);
    if (is_first)
        measure_stack(state);
    state->job = job;
    state->cancelled_ns = 0;
    atomic_store_explicit(&state->seat, worker->seat, memory_order_relaxed);
    atomic_store_explicit(&state->metered_ns, now, memory_order_relaxed);
    /* A seat that has just been closed may have missed the monitor's round. */
    atomic_store_explicit(&state->is_yield_requested, worker->seat >= state->pool->seat_count,
                          memory_order_relaxed);
    state->requested_ns = now;
    atomic_store_explicit(&state->guard.stop, STOP_NONE, memory_order_relaxed);
    pthread_mutex_unlock(&state->lock);
    module_env_enter(job_owner(job)->routine->env, worker);
    fault_contain(&state->guard);
}

void worker_state_leave(struct worker_state *state)
{
    if (--state->depth)
        return;
    fault_contain(NULL);
    module_env_enter(NULL, NULL);
    pthread_mutex_lock(&state->lock);
    state->job = NULL;
    pthread_mutex_unlock(&state->lock);
}

uint64_t meter_read(struct worker_state *state, uint64_t now)
{
    uint64_t since = atomic_load(&state->metered_ns);
    bool was_waiting;
    do {
        if (now <= since)
            return 0;
        /* Before the exchange, which fails if the worker has metered its return since. */
        was_waiting = atomic_load(&state->is_waiting);
    } while (!atomic_compare_exchange_weak(&state->metered_ns, &since, now));
    if (was_waiting)
        return 0;

    struct pool_seat *seat =
        &state->pool->seats[atomic_load_explicit(&state->seat, memory_order_relaxed)];
    const uint64_t before =
        atomic_fetch_add_explicit(&seat->cpu_ns, now - since, memory_order_relaxed);
    if (before / NOTABLE_WORK_NS != (before + now - since) / NOTABLE_WORK_NS &&
        !atomic_exchange(&state->pool->has_worked, true))
        pool_keep_monitored(state->pool);
    if (trace_is_on(&seat->trace))
        trace_add(&seat->trace, job_owner(state->job), since, now);
    return now - since;
}

void meter_charge(struct worker_state *state, uint64_t now)
{
    job_charge(state->job, meter_read(state, now));
}

bool workers_visit(struct pool *pool, bool (*visit)(struct worker_state *state, void *context),
                   void *context)
{
    bool is_done = false;
    for (uint32_t i = 0; !is_done && i < atomic_load(&pool->worker_count); i++) {
        struct worker_state *state = &pool->workers[i];
        pthread_mutex_lock(&state->lock);
        is_done = state->job && visit(state, context);
        pthread_mutex_unlock(&state->lock);
    }
    return is_done;
}

static bool meter_now(struct worker_state *state, void *unused)
{
    (void)unused;
    meter_charge(state, now_ns());
    return false;
}

void workers_meter(struct pool *pool)
{
    workers_visit(pool, meter_now, NULL);
}

/* Other threads may still have pointers into the stack of one that has stopped for good. */
void workers_trim_stacks(struct pool *pool)
{
    for (uint32_t i = 0; i < atomic_load(&pool->worker_count); i++) {
        struct worker_state *state = &pool->workers[i];
        pthread_mutex_lock(&state->lock);
        if (!state->job && state->deep_stack_size && !atomic_load(&state->guard.fault))
            madvise(state->guard.stack, state->deep_stack_size, MADV_DONTNEED);
        pthread_mutex_unlock(&state->lock);
    }
}

static void note_leaving(void *context)
{
    struct worker_state *state = context;
    atomic_store_explicit(&state->is_waiting, true, memory_order_relaxed);
}

/* One that has to keep its seat goes on paying for it. */
static bool leave_seat(struct worker_state *state, void (*on_leaving)(void *))
{
    meter_charge(state, now_ns());
    struct error ignored;
    state->has_left_seat =
        quota_charge(&state->job->account->quota, RESOURCE_THREADS, 1, &ignored) == 0;
    return state->has_left_seat && worker_leave_seat(state->worker, on_leaving, state);
}

static void note_return(struct worker_state *state)
{
    meter_charge(state, now_ns());
    if (state->has_left_seat)
        quota_add(&state->job->account->quota, RESOURCE_THREADS, -1);
    state->has_left_seat = false;
    atomic_store_explicit(&state->seat, state->worker->seat, memory_order_relaxed);
    atomic_store(&state->is_waiting, false);
    /* It and the seat's holder may both be deep in forks. Mostly one is done before the round. */
    if (worker_is_surplus(state->worker))
        pool_keep_monitored(state->pool);
}

void wait_begin(struct worker_state *state)
{
    if (state->wait_depth++ == 0)
        leave_seat(state, note_leaving);
}

void wait_end(struct worker_state *state)
{
    if (--state->wait_depth)
        return;
    if (state->has_left_seat)
        worker_return_to_seat(state->worker);
    note_return(state);
}

static void resume(struct task *task, struct worker *worker)
{
    worker_hand_seat_to(worker, CONTAINER_OF(task, struct worker_state, resume)->worker);
}

static void queue_up(void *context)
{
    struct worker_state *state = context;
    struct flow *flow = state->job->flow;
    note_leaving(state);
    state->resume.run = resume;
    flow_push(flow, &flow->paused, &state->resume);
    scheduler_notify(state->pool->scheduler);
    /* It may hold a lock that the seats' holders want, which only the monitor can undo. */
    if (!atomic_load(&state->pool->is_monitored))
        pool_call_monitor(state->pool);
}

bool wait_for_turn(struct worker_state *state)
{
    if (state->wait_depth)
        return false;
    const bool has_left = leave_seat(state, queue_up);
    if (has_left) {
        worker_await_seat(state->worker);
    } else if (state->has_left_seat) {
        worker_return_to_seat(state->worker);
    }
    note_return(state);
    if (!has_left) /* A swap that it has claimed is still owed. */
        atomic_store(&state->job->flow->swap_due_ns, 0);
    return has_left;
}

bool worker_state_claim_swap(struct worker_state *state, uint64_t now)
{
    struct flow *flow = state->job->flow;
    uint64_t due = atomic_load(&flow->swap_due_ns);
    return queue_has_task(&flow->paused) && now >= due &&
           (now - due >= NEW_SPARE_NS || scheduler_has_spare(state->pool->scheduler)) &&
           atomic_compare_exchange_strong(&flow->swap_due_ns, &due, now + SWAP_NS);
}

void worker_state_end_eviction(struct worker_state *state)
{
    struct flow *flow =
        atomic_load(&state->evicted_from) ? atomic_exchange(&state->evicted_from, NULL) : NULL;
    if (!flow)
        return;
    atomic_fetch_sub(&flow->account->user->evicted, 1);
    atomic_fetch_sub(&flow->evicted, 1); /* Step P1, for work that this held back. */
    scheduler_notify(state->pool->scheduler);
    account_unref(flow->account);
}

void worker_state_release(struct worker_state *state)
{
    watch_release(&state->pool->watch, &state->view);
    state->cursor.has_begun = false;
    worker_state_end_eviction(state);
}
