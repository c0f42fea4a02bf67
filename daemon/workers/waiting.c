#include "daemon/workers/waiting.h"

#include "daemon/workers/seat_limit.h"

#define SWAP_NS (4 * MONITOR_NS)

/* A swap needs a spare thread. The last one may only be waiting for a CPU, so new ones are rare. */
#define NEW_SPARE_NS (100 * SWAP_NS)

static void stop_meter(void *context)
{
    struct worker_state *state = context;
    atomic_store_explicit(&state->meter.is_waiting, true, memory_order_relaxed);
}

/* Returns whether the worker has left its seat. One that has to keep it goes on paying for it. */
static bool leave_seat(struct worker_state *state, void (*on_leaving)(void *state))
{
    meter_charge(&state->meter, state->job, now_ns());
    struct error ignored;
    state->wait.has_left_seat =
        quota_charge(&state->job->account->quota, RESOURCE_THREADS, 1, &ignored) == 0;
    return state->wait.has_left_seat && worker_leave_seat(state->worker, on_leaving, state);
}

/* Follows every leave_seat(), once the worker has a seat again. */
static void note_return(struct worker_state *state)
{
    meter_charge(&state->meter, state->job, now_ns());
    if (state->wait.has_left_seat)
        quota_add(&state->job->account->quota, RESOURCE_THREADS, -1);
    state->wait.has_left_seat = false;
    atomic_store_explicit(&state->meter.seat, state->worker->seat, memory_order_relaxed);
    atomic_store(&state->meter.is_waiting, false);
    /* The worker and the seat's holder may both be deep in forks, and then one has to be paused. */
    if (worker_is_surplus(state->worker))
        ticker_keep_running(&state->pool->monitor_ticker);
}

static void return_to_seat(struct worker_state *state)
{
    if (state->wait.has_left_seat)
        worker_return_to_seat(state->worker);
    note_return(state);
}

void wait_set_blocked(struct host_thread *thread, bool is_blocked)
{
    struct worker_state *state = worker_state_of(thread);
    if (is_blocked && state->wait.depth++ == 0) {
        seat_limit_release(state);
        leave_seat(state, stop_meter);
    } else if (!is_blocked && --state->wait.depth == 0) {
        return_to_seat(state);
        seat_limit_take(state);
    }
}

/* Returns whether the paused thread may have a seat. Otherwise it waits on, unless it is retired.
 */
static bool admit_paused(struct worker_state *paused)
{
    HOLD_LOCK(&paused->thread.lock);
    if (!paused->job)
        return false;
    if (seat_limit_try(paused, paused->job))
        return true;
    task_queue_push(&paused->job->flow->paused, &paused->wait.resume);
    scheduler_notify(paused->pool->scheduler);
    return false;
}

/* The task that stands for a paused thread. The worker that takes it hands that thread its seat. */
static void resume(struct task *task, struct worker *worker)
{
    struct worker_state *paused = CONTAINER_OF(task, struct worker_state, wait.resume);
    if (admit_paused(paused))
        worker_hand_seat_to(worker, paused->worker);
}

static void queue_resume(void *context)
{
    struct worker_state *state = context;
    stop_meter(state);
    state->wait.resume.run = resume;
    task_queue_push(&state->job->flow->paused, &state->wait.resume);
    scheduler_notify(state->pool->scheduler);
    /* The thread may hold a lock that every seat's holder wants. Only an eviction can undo that. */
    pool_wake_monitor(state->pool);
}

bool wait_for_turn(struct worker_state *state)
{
    seat_limit_release(state);
    const bool has_left = leave_seat(state, queue_resume);
    if (has_left)
        worker_await_seat(state->worker, NO_DEADLINE);
    else if (state->wait.has_left_seat)
        worker_return_to_seat(state->worker);
    note_return(state);
    seat_limit_take(state);
    if (!has_left) /* If it had claimed a swap, another worker may now do so at once. */
        atomic_store(&state->job->flow->swap_due_ns, 0);
    return has_left;
}

bool wait_claim_swap(struct worker_state *state, uint64_t now)
{
    struct flow *flow = state->job->flow;
    uint64_t due = atomic_load(&flow->swap_due_ns);
    return task_queue_has_task(&flow->paused) && now >= due &&
           (now - due >= NEW_SPARE_NS || scheduler_has_spare(state->pool->scheduler)) &&
           atomic_compare_exchange_strong(&flow->swap_due_ns, &due, now + SWAP_NS);
}
