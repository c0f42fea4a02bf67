/*
 * A loop that its caller waits for. The caller runs it from the front, in place of the worker on
 * its CPU, and offers it to the pool, which runs it from the back. A loop that is cheaper than the
 * hand-off is never offered; and when no CPU is spare, one that is not is left to the pool.
 */
#include <string.h>

#include "libclient/batch.h"
#include "libclient/inline.h"
#include "libclient/serial.h"
#include "proto/fp_mode.h"
#include "proto/span.h"

/*
 * A loop that costs less is not worth offering. In a crowd the hand-off is a sleep, and only worth
 * that to a long loop; or to a shorter one, if work of a higher priority needs the CPUs.
 */
#define CHEAP_NS           (2 * MICROSECOND)
#define CROWDED_CHEAP_NS   (2 * MILLISECOND)
#define OUTRANKED_CHEAP_NS (100 * MICROSECOND)

#define CROWDED_SPIN_NS (5 * MICROSECOND)

/* One call, as its thread sees it. */
struct caller {
    ws_client *client;
    struct ring *ring;
    struct channel_ring *counts;
    struct order order;
    struct call call;
    uint64_t now;
    uint32_t spared; /* The seat that was left asleep for it, or NO_SEAT. */
    bool offered;

    uint32_t workers; /* What the span was cut for. */
    struct span span;
    struct span_end front;
    struct pace pace;
    uint64_t cpu_ns;
    const void *result; /* Once the job has succeeded. */
    struct work work;
    struct serial serial;
    alignas(16) uint8_t args[SLOT_ARGS_SIZE];
    alignas(16) uint8_t accumulator[SLOT_RESULT_SIZE];
};

static void offer(struct caller *caller, bool helping, bool keeps_cpu)
{
    struct ring *ring = caller->ring;
    const struct call *call = &caller->call;
    caller->spared = ring_home_seat(ring);
    caller->offered = true;
    const struct offer offer = {
        .spec = &caller->order.spec,
        .args = caller->order.args,
        .expected_ns = call_expected_ns(call, true),
        .caller_seat = keeps_cpu ? caller->spared : NO_SEAT,
        .waiter_seat = keeps_cpu ? NO_SEAT : caller->spared,
        .helping = helping ? caller->workers : 0,
        .units_taken = caller->front.taken,
    };
    ring_offer(ring, call->slot, &offer);
    ring_notify(ring, call->rank, caller->spared);
}

/* Spins, then hands its CPU to the worker there and sleeps. Signals don't end the wait. */
static int await(struct caller *caller, uint64_t spin_ns, struct error *error)
{
    struct slot *slot = caller->call.slot;
    if (slot && !slot_spin(slot, spin_ns)) {
        atomic_store_explicit(&slot->caller_seat, NO_SEAT, memory_order_relaxed);
        ring_wake(caller->ring, caller->call.rank, caller->spared);
    }
    int r;
    while ((r = call_await(&caller->call, NO_DEADLINE, error)) == -EINTR)
        continue;
    struct outcome outcome = { 0 };
    if (r == 0)
        r = call_outcome(&caller->call, caller->cpu_ns, &outcome, error);
    caller->result = outcome.result;
    return r;
}

/* The caller's chunks are a prefix of the loop, so one accumulator serves for them all. */
static void begin_helping(struct caller *caller)
{
    const struct job_spec *spec = &caller->order.spec;
    if (spec->args_size)
        caller->order.args = memcpy(caller->args, caller->order.args, spec->args_size);
    work_init(&caller->work, caller->call.routine, spec, caller->args, caller->order.ranges);
    serial_init(&caller->serial, &caller->work);
    if (caller->call.result_size) {
        caller->serial.frame.task.result = memset(caller->accumulator, 0, caller->call.result_size);
        work_init_accumulator(&caller->work, caller->accumulator);
    }
    caller->span = span_of(spec, caller->workers = session_workers(caller->call.session));
    caller->front.left = caller->span.units;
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

/* Runs the `units` that it took last. */
static void run_chunk(struct caller *caller, uint32_t units)
{
    serial_returned(&caller->serial,
                    span_run(&caller->span, &caller->call.routine->entry,
                             &caller->serial.frame.task, caller->front.taken - units, units));
    const uint64_t start = caller->now;
    caller->now = now_ns();
    caller->pace = pace_of(units, caller->now - start);
    caller->cpu_ns += caller->now - start;
    atomic_store_explicit(&caller->counts->last_call_ns, caller->now, memory_order_relaxed);
}

static bool is_crowded(const struct caller *caller)
{
    return board_is_crowded(caller->ring->board, caller->call.rank, caller->now);
}

static uint64_t crowded_cheap_ns(const struct caller *caller)
{
    return board_is_outranked(caller->ring->board, caller->call.rank, caller->now)
               ? OUTRANKED_CHEAP_NS
               : CROWDED_CHEAP_NS;
}

/* If the daemon has died with a part of the loop, the rest is in vain. */
static bool should_step_aside(const struct caller *caller)
{
    if (caller->cpu_ns <= 2 * OUTRANKED_CHEAP_NS)
        return false;
    if (!session_has_open_ring(caller->call.session))
        return board_is_orphaned(caller->ring->board) &&
               !(atomic_load(&caller->call.slot->state) & SLOT_OFFERED);
    return is_crowded(caller) &&
           pace_exceeds(caller->pace, caller->front.left, crowded_cheap_ns(caller));
}

/* Runs chunks, and offers the rest once they have taken `alone_ns`. */
static void run_chunks(struct caller *caller, uint64_t alone_ns)
{
    for (uint32_t units; caller->front.left && (units = take_chunk(caller));) {
        if (!caller->offered && caller->front.left && caller->cpu_ns >= alone_ns) {
            offer(caller, true, true);
            caller->serial.stop = &caller->call.slot->stop;
            caller->now = now_ns();
        }
        run_chunk(caller, units);
        if (!serial_goes_on(&caller->serial) || (caller->offered && should_step_aside(caller)))
            break;
    }
}

/* Returns the status of the pool's part, and leaves the result NULL if it had none. */
static int await_pools_part(struct caller *caller, bool failed, struct error *error)
{
    struct call *call = &caller->call;
    if (failed && caller->offered)
        atomic_store_explicit(&call->slot->stop, 1, memory_order_relaxed);
    if (caller->offered && caller->front.left && !failed)
        return await(caller, 0, error);
    if (caller->offered && !slot_withdraw(call->slot)) {
        /* The pool is in its last chunk, which was sized to end with the caller's. */
        const uint64_t spin_ns = caller->ring->board->spin_ns;
        return await(caller, is_crowded(caller) ? MIN(spin_ns, CROWDED_SPIN_NS) : spin_ns, error);
    }
    if (!failed)
        forecast_learn(&call->callback->forecast, call->indices, caller->cpu_ns);
    return 0;
}

static int help(struct caller *caller, uint64_t alone_ns, struct error *error)
{
    struct work *work = &caller->work;
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    begin_helping(caller);
    run_chunks(caller, alone_ns);
    frame_leave(&caller->serial.frame);
    int r = await_pools_part(caller, work_status(work), error);
    if (work_status(work) && r != -ECONNRESET)
        r = work_describe(work, error);

    if (r == 0 && caller->call.result_size && caller->result)
        work->routine->entry.combine(&work->view, caller->accumulator, caller->result);
    caller->result = caller->accumulator;
    work_deinit(work);
    return r;
}

/* A deterministic tree has no place for a prefix whose length depends on timing. */
static bool may_help(const struct caller *caller)
{
    const struct job_spec *spec = &caller->order.spec;
    const struct routine *routine = caller->call.routine;
    return caller->call.may_help && !routine->entry.nested && !spec->max_workers &&
           !(spec->flags & (JOB_OFFLOAD | (routine->reduces ? JOB_DETERMINISTIC : 0)));
}

/* -ESHUTDOWN: the daemon is leaving or has gone, and nothing of the job has run. */
static int run_in_ring(struct caller *caller, struct error *error)
{
    const bool crowded = is_crowded(caller);
    const uint64_t cheap_ns = crowded ? crowded_cheap_ns(caller) : CHEAP_NS;
    /* The bound whose mistakes cost less: a needless offer is cheap only while CPUs are spare. */
    const uint64_t expected_ns = call_expected_ns(&caller->call, !crowded);
    const bool cheap = expected_ns && expected_ns < cheap_ns;

    if (may_help(caller) && (cheap || !crowded))
        return help(caller, cheap ? 2 * cheap_ns : 0, error);
    const uint64_t spin_ns = call_spin_ns(&caller->call, caller->now);
    offer(caller, false, spin_ns > 0);
    if (!session_has_open_ring(caller->call.session) && slot_withdraw(caller->call.slot))
        return -ESHUTDOWN;
    const int r = await(caller, spin_ns, error);
    return r == -ECONNRESET && slot_withdraw(caller->call.slot) ? -ESHUTDOWN : r;
}

/* Under the client's lock, since this is the only writer and an atomic addition costs more. */
static void add_to(_Atomic uint64_t *count, uint64_t amount)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* These tell the daemon's census that this client is busy, and its status what the caller ran. */
static void begin_counting(struct caller *caller)
{
    caller->ring = &caller->call.session->ring;
    caller->counts = &caller->ring->channel->rings[caller->call.rank];
    caller->now = now_ns();
    atomic_store_explicit(&caller->counts->last_call_ns, caller->now, memory_order_relaxed);
    add_to(&caller->counts->calls, 1);
}

static void end_counting(struct caller *caller)
{
    if (!caller->counts)
        return;
    add_to(&caller->counts->calls, UINT64_MAX);
    add_to(&caller->counts->caller_jobs, caller->front.taken > 0);
    add_to(&caller->counts->caller_cpu_ns, caller->cpu_ns);
    caller->counts = NULL;
}

static int run_over_socket(struct caller *caller, struct error *error)
{
    if (caller->call.slot) {
        pthread_mutex_lock(&caller->client->lock);
        end_counting(caller);
        call_give_up_slot(&caller->order);
        pthread_mutex_unlock(&caller->client->lock);
    }
    size_t started;
    const int r = batch_start(caller->client, &caller->order, 1, true, &started, error);
    return r < 0 ? r : await(caller, 0, error);
}

int ws_parallel_for(ws_client *client, const ws_job *job)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0 || client->is_inline)
        return r < 0 ? r : inline_call(client, job, NULL, error);

    /* Not zeroed as a whole, which would cost a short loop more than its check does. */
    struct caller caller;
    caller.client = client;
    caller.counts = NULL;
    caller.offered = false;
    caller.front = (struct span_end){ 0 };
    caller.pace = (struct pace){ 0 };
    caller.cpu_ns = 0;
    caller.result = NULL;

    pthread_mutex_lock(&client->lock);
    r = call_prepare(client, job, &(struct purpose){ 0 }, &caller.call, &caller.order, error);
    if (r == 0 && caller.call.slot)
        begin_counting(&caller);
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    if (caller.call.indices || caller.call.result_size || job->after_count)
        r = caller.call.slot ? run_in_ring(&caller, error) : -ESHUTDOWN;
    if (r == -ESHUTDOWN)
        r = run_over_socket(&caller, error);

    pthread_mutex_lock(&client->lock);
    end_counting(&caller);
    if (r == 0)
        call_deliver(client, &caller.call, caller.result);
    call_destroy(client, &caller.call);
    pthread_mutex_unlock(&client->lock);
    return r;
}
