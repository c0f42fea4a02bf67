#include "daemon/jobs/job.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/graph.h"

/* These four need the account's lock. */

static int hold_range(struct job *job, const struct job_spec *spec, size_t index,
                      struct error *error)
{
    const struct range_ref *range = &spec->ranges[index];
    struct buffer *buffer = NULL;
    if (range->size && !(buffer = table_find(&job->account->buffers, range->buffer)))
        return fail(error, -EINVAL, "range %zu names buffer %" PRIu64 ", which this client lacks",
                    index, range->buffer);
    const int r =
        buffer ? job_spec_check_range(spec, job->routine, index, 0, buffer->size, buffer->readonly,
                                      error)
               : job_spec_check_range(spec, job->routine, index, range->offset, 0, false, error);
    if (r < 0)
        return r;
    job->buffers[index] = buffer ? buffer_ref(buffer) : NULL;
    job->ranges[index] = (ws_range){
        .data = buffer ? (char *)buffer->data + range->offset : NULL,
        .size = range->size,
    };
    job->range_count++;
    return 0;
}

static int copy_args(struct job *job, const void *args, size_t size, struct error *error)
{
    if (size == 0)
        return 0;
    job->args = malloc(size);
    if (!job->args)
        return fail_memory(error);
    memcpy(job->args, args, size);
    return 0;
}

static int charge(struct job *job, const struct job_request *request, struct error *error)
{
    struct quota *quota = &job->account->quota;
    const uint64_t size = sizeof *job + request->spec->args_size +
                          job_spec_result_size(request->spec, job->routine) +
                          request->after_count * (sizeof *job->edges + sizeof *job->inputs);
    /* Those with no callback only finish a foreach or a wait, which makes room. */
    int r = request->spec->callback ? quota_check(quota, RESOURCE_JOBS, 1, error) : 0;
    if (r == 0)
        r = quota_charge(quota, RESOURCE_JOB_BYTES, size, error);
    if (r == 0) {
        quota_add(quota, RESOURCE_JOBS, 1);
        job->charged_bytes = size;
    }
    return r;
}

static int check_and_hold(struct job *job, const struct job_request *request, struct error *error)
{
    const struct job_spec *spec = request->spec;
    job->routine = spec->callback ? table_find(&job->account->callbacks, spec->callback)
                                  : routine_without_callback(spec);
    if (!job->routine)
        return fail(error, -EINVAL, "this client has no callback %" PRIu64, spec->callback);
    int r = job_spec_check(spec, job->routine, request->after_count, error);
    for (size_t i = 0; r == 0 && i < spec->range_count; i++)
        r = hold_range(job, spec, i, error);
    if (r == 0 && !request->slot)
        r = charge(job, request, error);
    else if (r == 0 && spec->stream) /* What a batch spills is charged once it has run. */
        r = quota_check(&job->account->quota, RESOURCE_JOB_BYTES, 0, error);
    if (r == 0)
        r = copy_args(job, request->args, spec->args_size, error);
    if (r < 0)
        return r;
    work_init(&job->own_work, job->routine, spec, job->args, job->ranges);
    job->work = &job->own_work;
    job->begin = spec->begin;
    job->end = spec->end;
    job->flags = spec->flags;
    job->max_strands = spec->max_workers;
    job->slot = request->slot;
    job->helped = request->helping && job->routine->kind == KIND_LOOP;
    job->own_work.slot_count = job->helped; /* The caller has slot 0. */
    job->span = span_of(spec, job->helped ? request->helping : job->pool->seat_count);
    job->number = ++job->account->last_job_number;
    list_append(&job->account->jobs, &job->link);
    return graph_add(job, request, error);
}

int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct job **out, struct error *error)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return fail_memory(error);
    memset(job, 0, offsetof(struct job, ranges));
    job->start.run = request->run;
    job->pool = pool;
    job->account = account_ref(account);
    job->ended = request->ended;
    job->context = request->context;
    atomic_init(&job->references, 1);
    atomic_init(&job->strands, 1);
    list_init(&job->link);
    list_init(&job->deferred);

    job->flow = &account->flows[MIN(request->spec->rank, RANK_COUNT - 1)];
    account_begin_job(account);
    atomic_fetch_add(&job->flow->jobs_active, 1);

    int r = pool_watch(pool, job->flow) < 0 ? fail_memory(error) : 0;
    if (r == 0) {
        pthread_mutex_lock(&account->lock);
        r = check_and_hold(job, request, error);
        pthread_mutex_unlock(&account->lock);
    }
    if (r < 0) {
        job_discard(job);
        return r;
    }
    *out = job;
    return 0;
}

struct job *job_ref(struct job *job)
{
    atomic_fetch_add(&job->references, 1);
    return job;
}

void job_unref(struct job *job)
{
    if (atomic_fetch_sub(&job->references, 1) == 1)
        free(job);
}

static void stop_counting(struct job *job)
{
    pthread_mutex_lock(&job->account->lock);
    list_unlink(&job->link);
    pthread_mutex_unlock(&job->account->lock);
    struct quota *quota = &job->account->quota;
    if (job->charged_bytes) {
        quota_add(quota, RESOURCE_JOBS, -1);
        quota_add(quota, RESOURCE_JOB_BYTES, -(int64_t)job->charged_bytes);
    }
    const int64_t follow_ups = atomic_load_explicit(&job->follow_ups, memory_order_relaxed);
    if (follow_ups)
        quota_add(quota, RESOURCE_FOLLOW_UPS, -follow_ups);
    atomic_fetch_sub(&job->flow->jobs_active, 1);
}

/* Last, since a daemon that finds no job active may hang up on the client, or restart. */
static void leave_account(struct job *job)
{
    for (size_t i = 0; i < job->range_count; i++)
        buffer_unref(job->buffers[i]);
    account_end_job(job->account);
}

static void let_go(struct job *job)
{
    graph_remove(job);
    free(job->args);
    free(job->spill.data);
    account_unref(job->account);
    job_unref(job);
}

/* Takes `result`. */
static void report(struct job *job, struct job_outcome *outcome, struct accumulator *result)
{
    outcome->cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed);
    if (outcome->status == -ECONNRESET && job->account->why_closed)
        outcome->error = job->account->why_closed;
    /* These first, so that a client which has seen the end finds it in the daemon too. */
    if (graph_record_outcome(job, outcome, result))
        result = NULL;
    atomic_fetch_add_explicit(&job->account->jobs_done, 1, memory_order_relaxed);
    stop_counting(job);
    job->ended(job->context, outcome);
    leave_account(job);
    free(result);
}

/* The last of a module's code that a job runs: its combiner, and its scratch destructors. */
static struct accumulator *take_result(struct job *job, struct worker *worker)
{
    struct worker_state *state = worker && (job->routine->reduces || job->own_work.idle_slots)
                                     ? &job->pool->workers[worker->index]
                                     : NULL;
    if (state) {
        worker_state_enter(state, job, worker, now_ns());
        fp_mode_reset();
    }
    struct accumulator *result = job->stream ? NULL : work_take_result(job->work);
    work_deinit(&job->own_work);
    if (state && job_owner(job)->routine->traits & TRAIT_CHANGES_THREAD)
        module_env_reset();
    if (state)
        worker_state_leave(state);
    return result;
}

static void end(struct job *job, struct worker *worker)
{
    const uint64_t batch_result[] = { job->output_size, job->spill.used, job->items_left };
    const size_t batch_result_size = (job->flags & JOB_MAY_END_EARLY ? 3 : 2) * sizeof(uint64_t);
    struct accumulator *result = take_result(job, worker);
    struct error error;
    struct job_outcome outcome = { .error = &error };
    /* A batch's stream is still running, so it is for the stream to say what went wrong. */
    if (job->stream && work_status(job->work))
        outcome.status = fail(&error, -ECANCELED, "the foreach has failed");
    else if (job->stream)
        outcome.result = (ws_range){ (void *)batch_result, batch_result_size, 0 };
    else if (job->failed_input)
        outcome.status = fail(&error, job->failed_input->status, "%s",
                              job->failed_input->message ? job->failed_input->message : "");
    else if (result)
        outcome.result = (ws_range){ result->bytes, job->work->view.result_size, 0 };
    else
        outcome.status = work_describe(job->work, &error);
    report(job, &outcome, result);
    let_go(job);
}

void job_abandon(struct job *job, const struct error *cause)
{
    report(job, &(struct job_outcome){ .status = work_status(job->work), .error = cause }, NULL);
}

static void end_stream(struct task *task, struct worker *worker)
{
    end(CONTAINER_OF(task, struct job, start), worker);
}

void job_discard(struct job *job)
{
    struct job *stream = job->stream;
    stop_counting(job);
    leave_account(job);
    let_go(job);
    /* This may be the control thread, which runs no module's code. */
    if (stream && atomic_fetch_sub(&stream->strands, 1) == 1) {
        stream->start.run = end_stream;
        pool_queue(stream->pool, stream->flow, &stream->start);
    }
}

bool job_add_strand(struct job *job)
{
    if (!job->max_strands) {
        atomic_fetch_add(&job->strands, 1);
        return true;
    }
    uint64_t strands = atomic_load(&job->strands);
    while (strands < job->max_strands)
        if (atomic_compare_exchange_weak(&job->strands, &strands, strands + 1))
            return true;
    return false;
}

void job_drop_strand(struct job *job)
{
    atomic_fetch_sub(&job->strands, 1);
}

bool job_end_strand(struct job *job, struct worker *worker)
{
    if (atomic_fetch_sub(&job->strands, 1) > 1)
        return false;
    struct job *stream = job->stream;
    end(job, worker);
    if (stream && atomic_fetch_sub(&stream->strands, 1) == 1)
        end(stream, worker);
    return true;
}

void job_charge(struct job *job, uint64_t ns)
{
    if (!ns)
        return;
    atomic_fetch_add_explicit(&job->account->cpu_ns, ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&job->cpu_ns, ns, memory_order_relaxed);
    if (job->stream)
        atomic_fetch_add_explicit(&job->stream->cpu_ns, ns, memory_order_relaxed);
    /* Time on a pool that was the flow's alone is owed to nobody, so a long stretch is cut. */
    if (pool_is_shared(job->pool))
        shares_charge(&job->pool->shares, job->flow, MIN(ns, 2 * MONITOR_NS));
}

void job_fail(struct job *job, int value)
{
    work_fail_with_value(job->work, value);
    if (job->helped)
        atomic_store_explicit(&job->slot->stop, 1, memory_order_relaxed);
}
