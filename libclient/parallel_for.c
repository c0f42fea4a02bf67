/*
 * A loop that its caller waits for. The caller runs it from the front, in place of the worker on
 * its CPU, and offers it to the pool, which runs it from the back. A loop that is cheaper than the
 * hand-off is never offered; and when no CPU is spare, one that is not is left to the pool.
 */
#include <string.h>

#include "libclient/batch.h"
#include "proto/span.h"

/* A loop that costs less is not worth offering; and in a crowd, where the hand-off is a sleep. */
#define CHEAP_NS         (2 * MICROSECOND)
#define CROWDED_CHEAP_NS (100 * MICROSECOND)

#define CROWDED_SPIN_NS (5 * MICROSECOND)

/* One call, as its thread sees it. */
struct caller {
    ws_client *client;
    struct order order;
    struct call call;
    uint64_t now;
    uint32_t spared; /* The seat that was left asleep for it, or NO_SEAT. */
    bool offered;

    struct span span;
    struct span_end front;
    struct pace pace;
    uint64_t cpu_ns;
    ws_task task;
    ws_range ranges[WS_MAX_RANGES];
    alignas(16) uint8_t args[SLOT_ARGS_SIZE];
};

static void offer(struct caller *caller, bool helping, bool keeps_cpu)
{
    struct ring *ring = &caller->client->ring;
    const struct call *call = &caller->call;
    caller->spared = ring_home_seat(ring);
    caller->offered = true;
    const struct offer offer = {
        .spec = &caller->order.spec,
        .args = caller->order.args,
        .expected_ns = forecast_ns(&call->callback->forecast.high, call->indices),
        .caller_seat = keeps_cpu ? caller->spared : NO_SEAT,
        .waiter_seat = keeps_cpu ? NO_SEAT : caller->spared,
        .helping = helping,
        .units_taken = caller->front.taken,
    };
    ring_offer(ring, call->slot, &offer);
    ring_notify(ring, caller->spared);
}

/* Spins, then hands its CPU to the worker there and sleeps. Signals don't end the wait. */
static int await(struct caller *caller, uint64_t spin_ns, struct error *error)
{
    struct slot *slot = caller->call.slot;
    if (slot && !slot_spin(slot, spin_ns)) {
        atomic_store_explicit(&slot->caller_seat, NO_SEAT, memory_order_relaxed);
        ring_wake(&caller->client->ring, caller->spared);
    }
    int r;
    while ((r = call_await(caller->client, &caller->call, NO_DEADLINE, error)) == -EINTR)
        continue;
    return r < 0 ? r : call_outcome(&caller->call, caller->cpu_ns, error);
}

static void make_task(struct caller *caller, const ws_job *job)
{
    for (size_t i = 0; i < job->range_count; i++)
        caller->ranges[i] = job->ranges[i].size ? job->ranges[i] : (ws_range){ 0 };
    if (job->args_size)
        caller->order.args = memcpy(caller->args, job->args, job->args_size);
    caller->task = (ws_task){
        .struct_size = sizeof caller->task,
        .args = job->args_size ? caller->args : NULL,
        .args_size = job->args_size,
        .ranges = caller->ranges,
        .range_count = job->range_count,
    };
}

/* Returns how many units it took, which is 0 if the pool took the last. */
static uint32_t take_chunk(struct caller *caller)
{
    struct span_end *front = &caller->front;
    const uint32_t units =
        span_next_chunk(&caller->span, caller->pace, front->left, caller->offered);
    if (caller->offered)
        return span_claim(&caller->span, &caller->call.slot->claims, SPAN_FRONT, front, units);
    *front = (struct span_end){ front->taken + units, front->left - units };
    return units;
}

/* Runs the `units` that it took last, and returns the callback's value. */
static int run_chunk(struct caller *caller, uint32_t units)
{
    const int value = span_run(&caller->span, &caller->call.callback->entry, &caller->task,
                               caller->front.taken - units, units);
    const uint64_t start = caller->now;
    caller->now = now_ns();
    caller->pace = pace_of(units, caller->now - start);
    caller->cpu_ns += caller->now - start;
    atomic_store_explicit(&caller->client->ring.channel->last_call_ns, caller->now,
                          memory_order_relaxed);
    return value;
}

static bool is_crowded(const struct caller *caller)
{
    return board_is_crowded(caller->client->ring.board, caller->now);
}

static bool should_step_aside(const struct caller *caller)
{
    return caller->cpu_ns > 2 * CROWDED_CHEAP_NS && is_crowded(caller) &&
           pace_exceeds(caller->pace, caller->front.left, CROWDED_CHEAP_NS);
}

/* Runs chunks, and offers the rest once they have taken `alone_ns`. Returns any failure. */
static int run_chunks(struct caller *caller, uint64_t alone_ns)
{
    const _Atomic uint32_t *stop = &caller->call.slot->stop;
    int value = 0;
    for (uint32_t units; caller->front.left && (units = take_chunk(caller));) {
        if (!caller->offered && caller->front.left && caller->cpu_ns >= alone_ns) {
            offer(caller, true, true);
            caller->now = now_ns();
        }
        value = run_chunk(caller, units);
        if (value || (caller->offered && (atomic_load_explicit(stop, memory_order_relaxed) ||
                                          should_step_aside(caller))))
            break;
    }
    return value;
}

static int help(struct caller *caller, const ws_job *job, uint64_t alone_ns, struct error *error)
{
    struct call *call = &caller->call;
    make_task(caller, job);
    caller->span = span_of(&caller->order.spec, caller->client->workers);
    caller->front.left = caller->span.units;
    const int value = run_chunks(caller, alone_ns);

    if (value && caller->offered)
        atomic_store_explicit(&call->slot->stop, 1, memory_order_relaxed);
    const bool left_some = caller->front.left && !value;
    int r = 0;
    if (caller->offered && (left_some || !slot_withdraw(call->slot))) {
        /* Otherwise the pool is in its last chunk, which was sized to end with the caller's. */
        const uint64_t spin_ns = caller->client->ring.board->spin_ns;
        r = await(caller,
                  left_some ? 0 : MIN(spin_ns, is_crowded(caller) ? CROWDED_SPIN_NS : spin_ns),
                  error);
    } else if (!value) {
        forecast_learn(&call->callback->forecast, call->indices, caller->cpu_ns);
    }
    return value && r != -ECONNRESET ? job_status_of(value, &call->callback->entry, error) : r;
}

static int run_in_ring(struct caller *caller, const ws_job *job, struct error *error)
{
    const struct callback *callback = caller->call.callback;
    const bool crowded = is_crowded(caller);
    const uint64_t cheap_ns = crowded ? CROWDED_CHEAP_NS : CHEAP_NS;
    /* The bound whose mistakes cost less: a needless offer is cheap only while CPUs are spare. */
    const uint64_t expected_ns = forecast_ns(
        crowded ? &callback->forecast.low : &callback->forecast.high, caller->call.indices);
    const bool cheap = expected_ns && expected_ns < cheap_ns;

    if (callback->entry.loop && !(job->flags & WS_OFFLOAD) && (cheap || !crowded))
        return help(caller, job, cheap ? 2 * cheap_ns : 0, error);
    const uint64_t spin_ns = call_spin_ns(caller->client, &caller->call, caller->now);
    offer(caller, false, spin_ns > 0);
    return await(caller, spin_ns, error);
}

/* Tells the daemon's census that this client is busy, and its status what the caller has run. */
static int run_counted(struct caller *caller, const ws_job *job, struct error *error)
{
    struct channel *channel = caller->client->ring.channel;
    caller->now = now_ns();
    atomic_store_explicit(&channel->last_call_ns, caller->now, memory_order_relaxed);
    atomic_fetch_add_explicit(&channel->calls, 1, memory_order_relaxed);
    const int r = run_in_ring(caller, job, error);
    atomic_fetch_sub_explicit(&channel->calls, 1, memory_order_relaxed);
    if (caller->front.taken) {
        atomic_fetch_add_explicit(&channel->caller_jobs, 1, memory_order_relaxed);
        atomic_fetch_add_explicit(&channel->caller_cpu_ns, caller->cpu_ns, memory_order_relaxed);
    }
    return r;
}

static int run_over_socket(struct caller *caller, struct error *error)
{
    struct link *link = &caller->client->link;
    if (link_expect(link, &caller->call.ticket, UINT32_MAX) < 0)
        return fail_memory(error);
    size_t started;
    const int r = batch_send(link, &caller->order, 1, &started, error);
    return r < 0 ? r : await(caller, 0, error);
}

int ws_parallel_for(ws_client *client, const ws_job *job)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;

    /* Not zeroed as a whole, which would cost a short loop more than its check does. */
    struct caller caller;
    caller.client = client;
    caller.offered = false;
    caller.front = (struct span_end){ 0 };
    caller.pace = (struct pace){ 0 };
    caller.cpu_ns = 0;

    pthread_mutex_lock(&client->lock);
    r = call_prepare(client, job, &caller.call, &caller.order, error);
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    if (caller.call.indices)
        r = caller.call.slot ? run_counted(&caller, job, error) : run_over_socket(&caller, error);

    pthread_mutex_lock(&client->lock);
    call_release(client, &caller.call);
    pthread_mutex_unlock(&client->lock);
    return r;
}
