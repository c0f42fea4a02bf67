#include "daemon/jobs/admission.h"

#include <inttypes.h>

#include "common/loader/traits.h"
#include "common/runtime/start.h"
#include "daemon/jobs/completion.h"
#include "daemon/jobs/deferral.h"
#include "daemon/jobs/names.h"
#include "daemon/jobs/streams.h"

/* The static functions run under the account's lock, which check_and_hold() takes. */

static int hold_range(struct pool_job *job, const struct job_spec *spec,
                      const struct routine *routine, size_t index, struct error *error)
{
    const struct range_ref *range = &spec->ranges[index];
    struct buffer *buffer = NULL;
    if (range->size && !(buffer = table_find(&job->account->buffers, range->buffer)))
        return fail(error, -EINVAL, "range %zu names buffer %" PRIu64 ", which this client lacks",
                    index, range->buffer);
    const int r =
        buffer
            ? job_spec_check_range(spec, routine, index, 0, buffer->size, buffer->readonly, error)
            : job_spec_check_range(spec, routine, index, range->offset, 0, false, error);
    if (r < 0)
        return r;
    job->buffers[index] = buffer ? buffer_ref(buffer) : NULL;
    job->ranges[index] =
        (ws_range){ buffer ? (char *)buffer->data + range->offset : NULL, range->size, 0 };
    job->range_count++;
    return 0;
}

static int charge_quota(struct pool_job *job, const struct job_request *request,
                        const struct routine *routine, struct error *error)
{
    struct quota *quota = &job->account->quota;
    if (request->slot || request->routine) /* What a batch spills is charged once it has run. */
        return request->spec->stream ? quota_check(quota, RESOURCE_JOB_BYTES, 0, error) : 0;
    const uint64_t size = sizeof *job + request->spec->args_size +
                          job_spec_result_size(request->spec, routine) +
                          request->after_count * (sizeof(struct edge) + sizeof(ws_range));
    /* A job without a callback only finishes a foreach or a wait, which makes room. */
    int r = request->spec->callback ? quota_check(quota, RESOURCE_JOBS, 1, error) : 0;
    if (r == 0 && (r = quota_charge(quota, RESOURCE_JOB_BYTES, size, error)) == 0) {
        quota_add(quota, RESOURCE_JOBS, 1);
        job->charged_bytes = size;
    }
    return r;
}

/* Sets up the runtime's part of the job. */
static void init_base(struct pool_job *job, const struct job_request *request,
                      const struct routine *routine)
{
    struct job *base = &job->base;
    struct slot *slot = request->slot;
    const uint32_t helping = routine->kind == KIND_LOOP ? request->helping : 0;
    job_init(base, routine, request->spec, job->args, job->ranges,
             helping ? helping : job->pool->seat_count);
    base->host = job->pool->host;
    base->context = job;
    base->scheduler = job->pool->scheduler;
    base->queue = &job->flow->tasks;
    base->saves_fp_mode = routine->traits & TRAIT_SETS_FP_MODE;
    base->prefaults = true;
    base->scratch.count = helping != 0; /* A caller that helps has scratch slot 0. */
    base->expected = span_expected_pace(&base->span, request->expected_ns);
    if (slot)
        base->caller =
            (struct job_caller){ helping ? &slot->claims : NULL, helping ? &slot->stop : NULL,
                                 &slot->caller_seat, &slot->waiter_seat, false };
}

static int add_dependencies(struct pool_job *job, const struct job_request *request,
                            struct error *error)
{
    struct dependencies *after = &job->base.after;
    if (dependencies_init(after, request->after_count) < 0)
        return fail_memory(error);
    for (size_t i = 0; i < request->after_count; i++) {
        struct job_record *record;
        const int r = names_find(job->account, request->after[i], &record, error);
        if (r < 0)
            return r;
        dependencies_add(after, &job_record_ref(record)->end);
    }
    if (after->unmet && pool_job_is(job, KIND_EACH))
        return fail(error, -EINVAL, "a foreach can only come after jobs that have ended");
    return 0;
}

static int check_and_hold(struct pool_job *job, const struct job_request *request,
                          struct error *error)
{
    const struct job_spec *spec = request->spec;
    HOLD_LOCK(&job->account->lock);
    const struct routine *routine = request->routine ? request->routine
                                    : spec->callback
                                        ? table_find(&job->account->callbacks, spec->callback)
                                        : routine_without_callback(spec);
    if (!routine)
        return fail(error, -EINVAL, "this client has no callback %" PRIu64, spec->callback);
    int r = job_spec_check(spec, routine, request->after_count, error);
    for (size_t i = 0; r == 0 && i < spec->range_count; i++)
        r = hold_range(job, spec, routine, i, error);
    if (r < 0 || (r = charge_quota(job, request, routine, error)) < 0)
        return r;
    if (spec->args_size && !(job->args = malloc(spec->args_size)))
        return fail_memory(error);
    if (spec->args_size)
        memcpy(job->args, request->args, spec->args_size);

    init_base(job, request, routine);
    job->number = ++job->account->last_job_number;
    list_append(&job->account->jobs, &job->link);
    if (request->after_count)
        r = add_dependencies(job, request, error);
    if (r == 0 && spec->stream)
        r = streams_add_batch(job, spec->stream, error);
    return r == 0 && spec->name ? names_add(job, spec->name, error) : r;
}

int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct pool_job **out, struct error *error)
{
    struct pool_job *job = malloc(sizeof *job);
    if (!job)
        return fail_memory(error);
    memset(job, 0, offsetof(struct pool_job, ranges));
    job->pool = pool;
    job->account = account_ref(account);
    job->flow = &account->flows[MIN(request->spec->rank, RANK_COUNT - 1)];
    job->reply = request->reply;
    job->ready_ns = request->ready_ns ? MAX(request->ready_ns, account->created_ns) : now_ns();
    atomic_init(&job->references, 1);
    list_init(&job->link);
    list_init(&job->deferred);
    account_begin_job(account);
    atomic_fetch_add(&job->flow->jobs_active, 1);

    const int r =
        pool_watch(pool, job->flow) < 0 ? fail_memory(error) : check_and_hold(job, request, error);
    if (r < 0)
        job_discard(job);
    else
        *out = job;
    return r;
}

bool job_launch(struct pool_job *job)
{
    struct job *base = &job->base;
    const bool is_stream = pool_job_is(job, KIND_EACH);
    if (!base->after.count && !is_stream)
        return true;
    HOLD_LOCK(&job->account->lock);
    if (!base->after.unmet)
        job_take_inputs(base);
    if (base->flags & JOB_RESUMES)
        streams_resume(job);
    const bool waits = (base->after.unmet || is_stream) && job_goes_on(base);
    if (waits)
        deferral_begin(job);
    return !waits;
}
