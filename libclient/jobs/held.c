#include "libclient/jobs/held.h"

#include "common/base/futex.h"
#include "libclient/jobs/proxy.h"

static struct held_jobs *jobs_of(const struct held_job *held)
{
    return &held->future->client->held;
}

void held_job_move(struct held_job *held, enum held_state state, struct list *list)
{
    held->state = state;
    list_unlink(&held->link);
    list_append(list, &held->link);
}

void held_jobs_wake_relay(struct held_jobs *held)
{
    notifications_post(&held->arrivals, &held->wake_up);
}

void held_jobs_watch(ws_future *future)
{
    struct held_jobs *held = &future->client->held;
    if (future->held || future->is_watched || future->settled)
        return;
    /* The flag is set before the look at the job, so a reply in between is seen by one of them. */
    future->is_watched = true;
    if (future_settle_if_ended(future))
        return;
    if (list_is_empty(&held->watched))
        held_jobs_wake_relay(held);
    list_append(&held->watched, &future->watch_link);
    notifications_arm(&held->arrivals, &future->arrival);
    proxies_submit(&future->call.session->connection, &future, 1, &(struct error){ 0 });
}

void held_job_free(ws_future *future)
{
    struct held_job *held = future->held;
    if (!held)
        return;
    struct dependencies *after = &held->job.base.after;
    dependencies_stop_waiting(after);
    for (size_t i = 0; i < after->count; i++)
        CONTAINER_OF(after->edges[i].from, ws_future, end)->successors--;
    timers_remove(&jobs_of(held)->timers, &held->timer);
    list_unlink(&held->link);
    job_deinit(&held->job.base);
    if (held->outgoing)
        free((void *)held->outgoing->after);
    free(held->outgoing);
    free(held);
    future->held = NULL;
}

static void free_and_settle(ws_future *future, int status, struct error *error)
{
    held_job_free(future);
    if (status == -ECANCELED && future->client->held.is_disconnecting)
        error_format(error, DISCONNECTED_FIRST);
    future_settle(future, status, error);
}

/* Settles the jobs in `to_end`. That may add more, so a long chain needs no recursion. */
static void end_listed(struct held_jobs *jobs)
{
    if (jobs->is_ending)
        return;
    jobs->is_ending = true;
    while (!list_is_empty(&jobs->to_end)) {
        const struct held_job *held = CONTAINER_OF(jobs->to_end.next, struct held_job, link);
        struct error error;
        free_and_settle(held->future, job_describe(&held->job.base, &error), &error);
    }
    jobs->is_ending = false;
}

static bool is_stream(const struct held_job *held)
{
    return held->job.base.routine->kind == KIND_EACH;
}

/* A stream and its batches always go to a worker, since they share scratch space and a result. */
static void make_ready(struct held_job *held)
{
    struct held_jobs *jobs = jobs_of(held);
    struct job *base = &held->job.base;
    const bool is_of_foreach = is_stream(held) || base->owner != base;
    if (!is_of_foreach && (job_status(base) || base->routine->kind == KIND_JOIN)) {
        held_job_move(held, HELD_READY, &jobs->to_end);
        end_listed(jobs);
    } else if (held->outgoing) {
        held_job_move(held, HELD_READY, &jobs->to_send);
        held_jobs_wake_relay(jobs);
    } else {
        held->state = HELD_STARTED;
        borrower_queue(&held->job, &base->start);
    }
}

static void on_inputs_ended(struct dependencies *after)
{
    struct held_job *held = CONTAINER_OF(after, struct held_job, job.base.after);
    job_take_inputs(&held->job.base);
    if (!is_stream(held) || job_status(&held->job.base))
        make_ready(held);
}

/* Whether the job's code has not begun, and now never will. */
static bool take_back(struct held_job *held)
{
    return held->state != HELD_STARTED || (!held->outgoing && !is_stream(held) &&
                                           borrower_unqueue(&held->job, &held->job.base.start));
}

/* A batch is left to run. It is short, and its stream has the status. */
void held_job_cancel(ws_future *future, int status)
{
    struct held_job *held = future->held;
    struct job *base = &held->job.base;
    if (base->owner != base)
        return;
    job_fail(base, status);
    if (!take_back(held))
        return;
    dependencies_stop_waiting(&base->after);
    make_ready(held);
}

void held_stream_finish(ws_future *future)
{
    if (future->held && future->held->state == HELD_WAITING)
        make_ready(future->held);
}

static void on_time_out(struct timer *timer)
{
    held_job_cancel(CONTAINER_OF(timer, struct held_job, timer)->future, -ETIME);
}

/* Moves the outcome of a local job to its future, and returns the status. */
static int keep_outcome(ws_future *future, struct job *base, const struct job_outcome *outcome,
                        struct error *error)
{
    future->cpu_ns = outcome->cpu_ns;
    future->done = atomic_load_explicit(&base->done, memory_order_relaxed);
    if (outcome->status)
        return fail(error, outcome->status, "%s", outcome->message);
    future->spill = base->batch.spill.data;
    base->batch.spill.data = NULL;
    if (future->call.callback)
        forecast_learn(&future->call.callback->forecast, future->call.indices, outcome->cpu_ns);
    return future_keep_result(future, outcome->result.data, error);
}

static void on_end(struct borrowed_job *job, const struct job_outcome *outcome)
{
    ws_future *future = CONTAINER_OF(job, struct held_job, job)->future;
    struct error error;
    HOLD_LOCK(&future->client->lock);
    free_and_settle(future, keep_outcome(future, &job->base, outcome, &error), &error);
}

/* Copies what the relay will need to send the job. Returns false if out of memory. */
static bool keep_outgoing(struct held_job *held, const struct outgoing_job *outgoing)
{
    const size_t size = outgoing->after_count * sizeof(ws_future *);
    ws_future **after = malloc(size);
    if (!after || !(held->outgoing = malloc(sizeof *outgoing))) {
        free(after);
        return false;
    }
    *held->outgoing = *outgoing;
    held->outgoing->is_held = false;
    held->outgoing->args = held->data;
    held->outgoing->after = memcpy(after, outgoing->after, size);
    return true;
}

int held_job_new(ws_future *future, const struct outgoing_job *outgoing, struct error *error)
{
    ws_client *client = future->client;
    const struct call *call = &future->call;
    const struct job_spec *spec = &outgoing->spec;
    const size_t args_room = divide_up(spec->args_size, alignof(ws_range)) * alignof(ws_range);
    const size_t ranges_size = spec->range_count * sizeof(ws_range);
    struct held_job *held = malloc(sizeof *held + args_room + ranges_size);
    if (!held)
        return fail_memory(error);
    *held = (struct held_job){ .future = future,
                               .timer = { .deadline_ns = call->limit_ns, .expire = on_time_out } };
    list_init(&held->link);
    future->held = held;
    if (spec->args_size)
        memcpy(held->data, outgoing->args, spec->args_size);
    borrowed_job_init(&held->job, client->borrower, call->routine, spec, held->data,
                      memcpy(held->data + args_room, outgoing->ranges, ranges_size),
                      session_workers(client->session));
    held->job.on_end = on_end;
    held->job.limit_ns = call->limit_ns;
    const uint64_t expected_ns = call_expected_ns(call, true);
    held->job.base.expected = span_expected_pace(&held->job.base.span, expected_ns);

    /* A job for the daemon is held only if it comes after another. */
    const bool has_memory = !outgoing->after_count ||
                            (dependencies_init(&held->job.base.after, outgoing->after_count) == 0 &&
                             (call->is_local || keep_outgoing(held, outgoing)));
    return has_memory ? 0 : fail_memory(error);
}

/* Makes the job a batch of its stream, or fails it if that takes no more. */
static void join_stream(struct held_job *held, const ws_future *stream)
{
    if (!stream->held || stream->held->state != HELD_WAITING) {
        job_fail(&held->job.base, -ECANCELED);
        return;
    }
    job_join_stream(&held->job.base, &stream->held->job.base);
    held->job.fp_mode = stream->held->job.fp_mode;
}

static void start_timer(struct held_job *held)
{
    struct held_jobs *jobs = jobs_of(held);
    if (held->timer.deadline_ns < timers_next(&jobs->timers))
        held_jobs_wake_relay(jobs);
    if (timers_add(&jobs->timers, &held->timer) < 0)
        job_fail(&held->job.base, -ENOMEM);
}

void held_job_begin(ws_future *future, const struct outgoing_job *outgoing)
{
    struct held_job *held = future->held;
    struct dependencies *after = &held->job.base.after;
    list_append(&jobs_of(held)->others, &held->link);
    if (outgoing->spec.stream)
        join_stream(held, table_find(&future->client->names, outgoing->spec.stream));
    else if (future->call.limit_ns != NO_DEADLINE)
        start_timer(held);

    /* Watching may settle a future, so that is done before any edge waits for one. */
    for (size_t i = 0; i < outgoing->after_count; i++)
        held_jobs_watch(outgoing->after[i]);
    for (size_t i = 0; i < outgoing->after_count; i++) {
        ws_future *predecessor = outgoing->after[i];
        predecessor->successors++;
        predecessor->on_ready = on_inputs_ended;
        dependencies_add(after, &predecessor->end);
    }
    if (!after->unmet)
        on_inputs_ended(after);
}

int held_jobs_await(ws_client *client, uint64_t deadline_ns)
{
    struct held_jobs *held = &client->held;
    if (now_ns() >= deadline_ns)
        return -ETIMEDOUT;
    const uint32_t count = held->settled_count;
    held->sleepers++;
    pthread_mutex_unlock(&client->lock);
    int r;
    {
        BLOCKING_REGION;
        r = futex_wait(&held->settled_count, count, deadline_ns);
    }
    pthread_mutex_lock(&client->lock);
    held->sleepers--;
    return r;
}

static void cancel_each(const struct list *futures)
{
    list_for_each(ws_future, future, futures, link)
        if (future->held)
            held_job_cancel(future, -ECANCELED);
        else if (future->waiters && !future->settled) /* Only a local callback can be waiting. */
            future_post_cancel(future);
}

void held_jobs_cancel_all(ws_client *client)
{
    cancel_each(&client->futures);
    cancel_each(&client->freed_futures);
    while (!list_is_empty(&client->held.others)) {
        ws_future *future = CONTAINER_OF(client->held.others.next, struct held_job, link)->future;
        future->waiters++;
        held_jobs_await(client, NO_DEADLINE);
        future->waiters--;
    }
}
