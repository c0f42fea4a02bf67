/*
 * ws_parallel_for(). The calling thread *helps*: it runs the loop from the front, while the pool's
 * worker on the same CPU is left asleep. It offers the loop to the pool, which runs it from the
 * back. A loop that is forecast to cost less than that hand-off is not offered, unless it proves to
 * cost more. When the pool is crowded, a long loop is left entirely to the pool.
 *
 * span.h explains units and chunks, and caller.h what is kept from one call to the next.
 */

#include "common/loader/traits.h"
#include "common/runtime/follow_up.h"
#include "common/runtime/reduction.h"
#include "libclient/handle/cancellation.h"
#include "libclient/jobs/caller.h"
#include "libclient/jobs/inline.h"
#include "libclient/jobs/local_loop.h"
#include "libclient/jobs/prepare.h"
#include "libclient/jobs/socket_submit.h"
#include "libclient/jobs/submit.h"

/*
 * Offers the loop to the pool. `helping` says that the caller claims chunks too. `keeps_cpu` says
 * that it will go on running or spinning on its CPU, and not sleep at once.
 */
static void offer(struct caller *caller, bool helping, bool keeps_cpu)
{
    struct ring *ring = caller->ring;
    const struct call *call = &caller->call;
    caller->skipped = ring_home_seat(ring);
    caller->offered = true;
    const struct offer offer = {
        .spec = &caller->outgoing.spec,
        .args = caller->outgoing.args,
        .expected_ns = call_expected_ns(call, true),
        .now = caller->now,
        .caller_seat = keeps_cpu ? caller->skipped : NO_SEAT,
        .waiter_seat = keeps_cpu ? NO_SEAT : caller->skipped,
        .helping = helping ? caller->workers : 0,
        .units_taken = caller->front.taken,
    };
    ring_offer(ring, call->slot, &offer);
    ring_notify(ring, call->rank, caller->skipped);
}

/*
 * Waits for the job, and returns its status. It spins for `spin_ns`, then wakes the worker on this
 * CPU and sleeps. Signals do not end the wait.
 */
static int await(struct caller *caller, uint64_t spin_ns, struct error *error)
{
    struct slot *slot = caller->call.slot;
    if (slot && !slot_spin(slot, spin_ns)) {
        atomic_store_explicit(&slot->caller_seat, NO_SEAT, memory_order_relaxed);
        ring_wake(caller->ring, caller->call.rank, caller->skipped);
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

/*
 * Sets the caller up to run chunks. They are a prefix of the loop, so one accumulator serves for
 * them all.
 */
static inline void begin_helping(struct caller *caller)
{
    const struct job_spec *spec = &caller->outgoing.spec;
    caller->thread_state = thread_state_for_callbacks(caller->call.routine->traits);
    if (spec->args_size)
        caller->outgoing.args = memcpy(caller->args, caller->outgoing.args, spec->args_size);
    caller->workers = session_workers(caller->call.session);
    if (caller->is_local_ready) {
        job_set_bounds(&caller->local.base, spec, caller->workers);
    } else {
        serial_job_init(&caller->local, caller->call.routine, spec, caller->args,
                        caller->outgoing.ranges, caller->workers);
        strand_init(&caller->strand, &caller->local.base);
    }
    caller->is_local_ready = true;
    caller->local.base.caller.stop = NULL;
    if (caller->call.result_size) {
        caller->strand.task.result = memset(caller->accumulator, 0, caller->call.result_size);
        reduction_init_bytes(&caller->local.base, caller->accumulator);
    }
    caller->front.left = caller->local.base.span.units;
}

static uint32_t take_alone(struct caller *caller, uint32_t units)
{
    caller->front = (struct span_end){ caller->front.taken + units, caller->front.left - units };
    return units;
}

/* Takes the next chunk, and returns how many units it has. That is 0 if the pool took the last. */
static uint32_t take_chunk(struct caller *caller)
{
    const uint32_t units = span_next_chunk(&caller->local.base.span, caller->pace,
                                           caller->front.left, caller->offered);
    return caller->offered ? span_claim(&caller->local.base.span, &caller->call.slot->claims,
                                        SPAN_FRONT, &caller->front, units)
                           : take_alone(caller, units);
}

/* Runs the `units` that the caller took last, and returns whether the loop may go on. */
static inline bool run_chunk(struct caller *caller, uint32_t units)
{
    const struct job *job = &caller->local.base;
    const int64_t begin = span_index(&job->span, caller->front.taken - units);
    const int64_t end = span_index(&job->span, caller->front.taken);
    callback_returned(&caller->strand, job->routine->entry.loop(&caller->strand.task, begin, end));
    return !job_has_failed(job);
}

static void read_clock(struct caller *caller)
{
    caller->now = now_ns();
    atomic_store_explicit(&caller->counts->last_call_ns, caller->now, memory_order_relaxed);
}

static void time_chunk(struct caller *caller, uint32_t units)
{
    const uint64_t start = caller->now;
    read_clock(caller);
    caller->pace = pace_of(units, caller->now - start);
    caller->cpu_ns += caller->now - start;
}

static bool is_crowded(const struct caller *caller)
{
    return ring_is_crowded(caller->ring, caller->call.rank, caller->now);
}

static uint64_t crowded_cheap_ns(const struct caller *caller)
{
    return forecast_crowded_cheap_ns(caller->ring, caller->call.rank, caller->now);
}

/*
 * Whether the caller should stop running chunks. It should if the pool is crowded or the client
 * limited, and the rest of the loop is long; or if the daemon has died with a part of the loop,
 * which makes the rest useless.
 */
static bool should_step_aside(const struct caller *caller)
{
    /* A loop that has run only briefly goes on without any check. */
    if (caller->cpu_ns <= 2 * OUTRANKED_CHEAP_NS)
        return false;
    /* The daemon has a part of the loop if a worker has cleared SLOT_OFFERED. */
    if (!session_has_open_ring(caller->call.session))
        return pool_status_is_orphaned(caller->ring->pool_status) &&
               !(atomic_load(&caller->call.slot->state) & SLOT_OFFERED);
    return (is_crowded(caller) || ring_is_limited(caller->ring)) &&
           pace_exceeds(caller->pace, caller->front.left, crowded_cheap_ns(caller));
}

/* Runs chunks, and offers the rest once they have taken `alone_ns`. */
static void run_chunks(struct caller *caller, uint64_t alone_ns)
{
    struct span *span = &caller->local.base.span;
    const uint64_t expected_ns = call_expected_ns(&caller->call, true);
    span_limit_chunks(span, span_expected_pace(span, expected_ns), caller->workers);
    for (uint32_t units; caller->front.left && (units = take_chunk(caller));) {
        if (!caller->offered && caller->front.left && caller->cpu_ns >= alone_ns) {
            offer(caller, true, true);
            caller->local.base.caller.stop = &caller->call.slot->stop;
            caller->now = now_ns();
        }
        const bool goes_on = run_chunk(caller, units);
        time_chunk(caller, units);
        if (!goes_on || (caller->offered && should_step_aside(caller)))
            break;
    }
}

/*
 * Runs a loop whose forecast, `expected_ns`, is too little to share even on idle CPUs. It runs a
 * first part as a trial, and there are then two ways to go on.
 *
 * Normally the trial is timed by two readings of the clock, and the rest runs in timed chunks, so
 * that it can still be offered. But in a streak (see caller.h) the clock is read only after the
 * trial. If that reading comes soon after the previous loop's, the trial was cheap too, and the
 * rest runs as one untimed chunk.
 */
static void run_cheap_chunks(struct caller *caller, uint64_t expected_ns)
{
    const struct streak last = caller->streak;
    const bool is_same_callback = last.callback == caller->call.callback,
               is_timed = !is_same_callback || !last.was_close;
    if (is_timed)
        read_clock(caller);
    const uint32_t units = take_alone(caller, MAX(caller->front.left / TRIAL_PARTS, 1));
    const bool goes_on = run_chunk(caller, units);
    if (is_timed)
        time_chunk(caller, units);
    else
        read_clock(caller);

    const bool is_close = is_same_callback && caller->now - last.last_read_ns < 2 * CHEAP_NS;
    caller->streak = (struct streak){ caller->call.callback, caller->now, is_close };
    if (is_timed || !is_close) {
        if (goes_on)
            run_chunks(caller, 2 * CHEAP_NS);
        return;
    }
    caller->guessed_ns = expected_ns;
    if (goes_on && caller->front.left)
        run_chunk(caller, take_alone(caller, caller->front.left));
}

/*
 * Waits for the pool's part of the loop, and returns its status. If the pool had no part,
 * caller->result stays NULL.
 */
static int await_pool(struct caller *caller, bool failed, struct error *error)
{
    struct call *call = &caller->call;
    if (failed && caller->offered)
        atomic_store_explicit(&call->slot->stop, 1, memory_order_relaxed);
    if (caller->offered && caller->front.left && !failed)
        return await(caller, 0, error);
    if (caller->offered && !slot_withdraw(call->slot)) {
        /* The pool is in its last chunk, which was sized to end with the caller's. */
        const uint64_t spin_ns = caller->ring->pool_status->spin_ns;
        return await(caller, is_crowded(caller) ? MIN(spin_ns, CROWDED_SPIN_NS) : spin_ns, error);
    }
    if (!failed)
        forecast_learn(&call->callback->forecast, call->indices, caller->cpu_ns);
    return 0;
}

static int end_helping(struct caller *caller, struct error *error)
{
    struct job *job = &caller->local.base;
    strand_leave(&caller->strand);
    int r = await_pool(caller, job_status(job), error);
    if (job_status(job) && r != -ECONNRESET)
        r = job_describe(job, error);
    if (job->message) {
        free(job->message);
        job->message = NULL;
    }

    if (r == 0 && caller->call.result_size && caller->result)
        job->routine->entry.combine(&job->view, caller->accumulator, caller->result);
    caller->result = caller->accumulator;
    /* Without scratch space, the job is still as it was set up, and can be reused. */
    if (job->scratch.count) {
        scratch_destroy(&job->scratch);
        caller->is_local_ready = false;
    }
    thread_state_set(caller->thread_state);
    return r;
}

/*
 * Whether the caller may run chunks of this job. A .nested loop needs workers for its forks.
 * max_workers is a limit that only the pool can keep. A deterministic reduction has no place in its
 * tree for a prefix whose length depends on timing.
 */
static bool may_help(const struct caller *caller)
{
    const struct job_spec *spec = &caller->outgoing.spec;
    const struct routine *routine = caller->call.routine;
    return caller->call.may_help && !routine->entry.nested && !spec->max_workers &&
           !(spec->flags & (JOB_OFFLOAD | (routine->reduces ? JOB_DETERMINISTIC : 0))) &&
           (!(routine->traits & TRAIT_USES_CXX_LOCALE) || local_code_has_classic_locale());
}

/* Runs the caller's part of the loop. Returns false if all of it is better left to the pool. */
static bool help(struct caller *caller)
{
    const uint64_t most_ns = call_expected_ns(&caller->call, true);
    if (most_ns && most_ns < CHEAP_NS && caller->call.indices && !ring_is_paused(caller->ring) &&
        !(caller->outgoing.spec.flags & (JOB_FIXED_SPLIT | JOB_DETERMINISTIC))) {
        begin_helping(caller);
        run_cheap_chunks(caller, most_ns);
        return true;
    }

    const struct pool_status *pool_status = caller->ring->pool_status;
    const uint64_t last_ns =
        atomic_load_explicit(&caller->counts->last_call_ns, memory_order_relaxed);
    read_clock(caller);
    const bool crowded = is_crowded(caller);
    const bool cold =
        caller->now - last_ns > pool_status->spin_ns && pool_status_is_asleep(pool_status);
    const uint64_t cheap_ns = crowded ? crowded_cheap_ns(caller) : cold ? COLD_CHEAP_NS : CHEAP_NS;
    /*
     * Use the bound whose mistakes cost less. A needless offer is cheap only while CPUs are spare,
     * so a crowded pool calls for the low bound.
     */
    const uint64_t expected_ns = crowded ? call_expected_ns(&caller->call, false) : most_ns;
    const bool cheap = expected_ns && expected_ns < cheap_ns;
    /* The daemon cannot count a caller against a limit, so under one the caller helps little. */
    if (!cheap && (crowded || ring_is_limited(caller->ring)))
        return false;
    begin_helping(caller);
    run_chunks(caller, cheap ? 2 * cheap_ns : 0);
    return true;
}

/*
 * Runs a job that has a slot. -ESHUTDOWN: the daemon is draining or has gone, and nothing of the
 * job has run.
 */
static int run_in_ring(struct caller *caller, struct error *error)
{
    if (!may_help(caller))
        read_clock(caller);
    else if (help(caller))
        return end_helping(caller, error);
    const uint64_t spin_ns = call_spin_ns(&caller->call, caller->now);
    offer(caller, false, spin_ns > 0);
    if (!session_has_open_ring(caller->call.session) && slot_withdraw(caller->call.slot))
        return -ESHUTDOWN;
    const int r = await(caller, spin_ns, error);
    return r == -ECONNRESET && slot_withdraw(caller->call.slot) ? -ESHUTDOWN : r;
}

static int run_over_socket(struct caller *caller, struct error *error)
{
    if (caller->call.slot) {
        HOLD_LOCK(&caller->client->lock);
        caller_give_up_slot(caller);
    }
    size_t started;
    const int r = socket_submit(caller->client, &caller->outgoing, 1, true, &started, error);
    return r < 0 ? r : await(caller, 0, error);
}

/* Whether the caller may run chunks of a local callback's job. */
static bool may_stand_in(const ws_client *client, const ws_job *job, const struct routine *routine)
{
    return client->may_help && routine->kind == KIND_LOOP && !routine->entry.nested &&
           !(job->flags & WS_OFFLOAD);
}

int ws_parallel_for(ws_client *client, const ws_job *job)
{
    pthread_testcancel();
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    ws_job room;
    job = job_widen(job, &room);
    const bool is_whole = job && job->struct_size >= sizeof *job;
    if (r == 0 && is_whole && job->flags & WS_INTERRUPTIBLE)
        return submit_and_wait(client, job, error);
    if (r < 0 || client->is_inline)
        return r < 0 ? r : inline_call(client, job, NULL, error);
    if (is_whole) {
        if (job->timeout_ms || (job->after_count && client->has_local_callbacks))
            return submit_and_wait(client, job, error);
        const struct routine *local =
            client->has_local_callbacks ? local_routine_of(client, job->callback) : NULL;
        if (local)
            return may_stand_in(client, job, local) ? local_loop_run(client, job, error)
                                                    : submit_and_wait(client, job, error);
    }

    struct caller *caller;
    pthread_mutex_lock(&client->lock);
    r = caller_begin(client, job, &caller, error);
    pthread_mutex_unlock(&client->lock);
    if (r != 0)
        return r;
    if (caller->call.indices || caller->call.result_size || (job && job->after_count))
        r = caller->call.slot ? run_in_ring(caller, error) : -ESHUTDOWN;
    /* A job goes over the socket if it has no slot, as well as if the ring has closed. */
    if (r == -ESHUTDOWN)
        r = run_over_socket(caller, error);

    HOLD_LOCK(&client->lock);
    caller_end(caller, r == 0);
    return r;
}
