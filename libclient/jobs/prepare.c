#include "libclient/jobs/prepare.h"

#include <inttypes.h>
#include <string.h>

#include "libclient/handle/borrowing.h"
#include "libclient/handle/future.h"
#include "libclient/jobs/bind.h"

/* NOLINTBEGIN(misc-redundant-expression): that they are equal is the point. */
static_assert(WS_OFFLOAD == JOB_OFFLOAD && WS_FIXED_SPLIT == JOB_FIXED_SPLIT &&
                  WS_DETERMINISTIC == JOB_DETERMINISTIC && WS_MAX_ARGS_SIZE == JOB_MAX_ARGS_SIZE &&
                  WS_MAX_RESULT_SIZE == JOB_MAX_RESULT_SIZE && WS_MAX_AFTER == JOB_MAX_AFTER,
              "jobs cross to the daemon as they are");
/* NOLINTEND(misc-redundant-expression) */

#define MAX_STRUCT_SIZE 4096

/* A job from a later version of the header is accepted, so long as its new fields are zero. */
int job_check_struct(const ws_job *job, struct error *error)
{
    if (!job || job->struct_size < sizeof *job || job->struct_size > MAX_STRUCT_SIZE)
        return fail(error, -EINVAL, "the job is NULL, or was not made with WS_JOB()");
    if (sets_unknown_fields(job, sizeof *job, job->struct_size))
        return fail(error, -EINVAL,
                    "the job sets fields that libwsclient " PACKAGE_VERSION
                    " lacks; upgrade the library");
    if (job->args_size && !job->args)
        return fail(error, -EINVAL, "the job has an args_size, but its args are NULL");
    if (job->range_count && !job->ranges)
        return fail(error, -EINVAL, "the job has a range_count, but its ranges are NULL");
    if (job->after_count && !job->after)
        return fail(error, -EINVAL, "the job has an after_count, but its `after` is NULL");
    if (job->result && !job->result_size)
        return fail(error, -EINVAL, "the job has a result, but its result_size is 0");
    if (job->flags & JOB_FOREACH_FLAGS)
        return fail(error, -EINVAL, "the job has unknown flags: %#" PRIx64, job->flags);
    if (job->timeout_ms < 0)
        return fail(error, -EINVAL, "timeout_ms is negative; 0 means no limit");
    return 0;
}

static int check_kind(const ws_job *job, const struct routine *routine,
                      const struct call_options *options, struct error *error)
{
    const char *name = routine->entry.name;
    if (options->is_foreach && routine->kind != KIND_EACH)
        return fail(error, -EINVAL, "ws_parallel_foreach() needs an .each callback, unlike '%s'",
                    name);
    if (!options->is_foreach && routine->kind == KIND_EACH)
        return fail(error, -EINVAL, "'%s' is an .each callback, for ws_parallel_foreach()", name);
    if (job->flags & WS_INTERRUPTIBLE)
        return fail(
            error, -EINVAL,
            "WS_INTERRUPTIBLE is for ws_parallel_for(); a signal ends ws_wait() without it");
    if (!options->is_foreach && job->sink)
        return fail(error, -EINVAL, "only a foreach can have a sink");
    return 0;
}

static int check_after(const ws_client *client, const ws_job *job, struct error *error)
{
    for (size_t i = 0; i < job->after_count; i++) {
        const ws_future *future = job->after[i];
        if (!future || future->client != client)
            return fail(error, -EINVAL, "after[%zu] is not a future of this client", i);
        const int r = future_check(future, error);
        if (r < 0)
            return r;
        /* The daemon may not know an overdue job, or may let it succeed, so it fails here. */
        if (future->call.is_overdue)
            return future_report(future, error);
    }
    return 0;
}

/*
 * Refuses a WS_COPY_OUT range that overlaps a writable range of a buffer. Writing the copy back
 * would undo what the job had written there.
 */
static int check_copies(const ws_job *job, const struct routine *routine, struct error *error)
{
    const ws_range *ranges = job->ranges;
    for (size_t i = 0; i < job->range_count; i++)
        for (size_t j = 0; ranges[i].flags & WS_COPY_OUT && j < job->range_count; j++)
            if (!ranges[j].flags && !routine->entry.ranges[j].readonly && ranges[i].size &&
                ranges[j].size && ranges_overlap(&ranges[i], &ranges[j]))
                return fail(error, -EINVAL,
                            "range %zu has WS_COPY_OUT and overlaps range %zu, which the callback "
                            "may write; a buffer from ws_alloc() needs no copy",
                            i, j);
    return 0;
}

/* A local job may have a range in ordinary memory, which then counts as a buffer of its own. */
static int take_ordinary_range(struct outgoing_job *outgoing, const ws_range *range, size_t index,
                               struct error *error)
{
    if (!range->data || range->size > PTRDIFF_MAX)
        return fail(error, -EINVAL, "range %zu is NULL, or impossibly large", index);
    outgoing->ranges[index] = *range;
    outgoing->spec.ranges[index].offset = (uintptr_t)range->data;
    return job_spec_check_range(&outgoing->spec, outgoing->call->routine, index,
                                (uintptr_t)range->data, range->size, false, error);
}

/* Fills in a range that starts at `data`, and checks that it lies within the buffer. */
static int place_range(struct outgoing_job *outgoing, size_t index, const struct allocation *buffer,
                       void *data, size_t size, struct error *error)
{
    struct range_ref *ref = &outgoing->spec.ranges[index];
    outgoing->ranges[index] = (ws_range){ data, size, 0 };
    ref->offset = (uintptr_t)data - (uintptr_t)buffer->region->data;
    ref->size = size;
    return job_spec_check_range(&outgoing->spec, outgoing->call->routine, index, buffer->offset,
                                buffer->size, buffer->region->readonly, error);
}

static int hold_range(ws_client *client, struct outgoing_job *outgoing, const ws_job *job,
                      size_t index, struct error *error)
{
    const ws_range *range = &job->ranges[index];
    struct call *call = outgoing->call;
    outgoing->spec.ranges[index] = (struct range_ref){ .size = range->size };
    outgoing->ranges[index] = (ws_range){ 0 };
    if (range->flags & ~(WS_COPY_IN | WS_COPY_OUT))
        return fail(error, -EINVAL, "range %zu has unknown flags: %#x", index, range->flags);
    if (range->size == 0)
        return job_spec_check_range(&outgoing->spec, call->routine, index, 0, 0, false, error);

    void *data = range->data;
    struct allocation *buffer = NULL;
    const uint32_t align = MAX(call->routine->entry.ranges[index].align, 1);
    const int r = range->flags
                      ? copy_begin(&client->heap, &call->copies, job, range, align, &buffer, error)
                      : 0;
    if (r < 0)
        return r;
    if (buffer)
        data = allocation_data(buffer);
    else if (!(buffer = heap_hold(&client->heap, data)) && call->is_local)
        return take_ordinary_range(outgoing, range, index, error);
    else if (!buffer)
        return fail(error, -EINVAL,
                    "range %zu is not in a shared buffer: %p has been freed, or is not from this "
                    "client's ws_alloc() or ws_map_file(); ordinary memory needs a WS_COPY flag",
                    index, data);
    call->held[call->held_count++] = buffer;
    if (buffer->region->is_parents)
        return fail(error, -EINVAL,
                    "range %zu is in a buffer from before fork(); a child has only those allocated "
                    "with WS_INHERIT",
                    index);
    return place_range(outgoing, index, buffer, data, range->size, error);
}

static void set_bounds(struct outgoing_job *outgoing, const ws_job *job)
{
    outgoing->spec.begin = job->begin;
    outgoing->spec.end = job->end;
    outgoing->call->indices = outgoing->call->routine->kind != KIND_LOOP ? 1
                              : job->end > job->begin ? (uint64_t)job->end - (uint64_t)job->begin
                                                      : 0;
}

/* Sets each field instead of zeroing the struct, most of which is arrays that are seldom full. */
static void fill_outgoing(const ws_client *client, struct outgoing_job *outgoing, struct call *call,
                          const ws_job *job, const struct call_options *options)
{
    outgoing->call = call;
    outgoing->ticket = NULL;
    outgoing->args = job->args;
    outgoing->after = job->after;
    outgoing->after_count = job->after_count;
    outgoing->stream_session = options->stream_session;
    struct job_spec *spec = &outgoing->spec;
    spec->callback = 0;
    spec->min_grain = job->min_grain;
    spec->flags = (job->flags & ~(uint64_t)(WS_NOTIFY | WS_KEEP_PRIORITY)) | options->flags;
    spec->args_size = job->args_size;
    spec->result_size = job->result_size;
    spec->max_workers = job->max_workers;
    spec->rank = handle_rank_for(client, job->priority, job->flags);
    spec->name = 0;
    spec->stream = options->stream;
    spec->range_count = job->range_count;
}

/*
 * Whether a job can go through the ring. Dependencies, time limits and notifications are handled by
 * the daemon's control thread, so jobs that have them go over the socket.
 */
static bool fits_in_slot(const ws_job *job, const struct call *call)
{
    return job->args_size <= SLOT_ARGS_SIZE && call->result_size <= SLOT_RESULT_SIZE &&
           !job->after_count && !job->timeout_ms && !(job->flags & WS_NOTIFY) &&
           call->routine->kind != KIND_EACH;
}

static bool comes_after_held(const ws_job *job)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i]->held)
            return true;
    return false;
}

/* A batch goes where its stream is. A job without a callback needs no daemon after local ones. */
static bool is_local(const ws_client *client, const ws_job *job, const struct call_options *options,
                     const struct routine *routine)
{
    if (!client->has_local_callbacks || job->callback)
        return routine->is_local;
    if (options->stream)
        return ((const ws_future *)table_find(&client->names, options->stream))->call.is_local;
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i]->call.is_local || job->after[i]->held)
            return true;
    return false;
}

/* A child of fork() has its parent's local callbacks, but has to start a borrower of its own. */
static int start_borrower(ws_client *client, struct error *error)
{
    pthread_mutex_unlock(&client->lock);
    const int r = borrowing_start(client, error);
    pthread_mutex_lock(&client->lock);
    return r;
}

/*
 * Applies WSD_MAX_WORKERS to a module's job. The daemon limits the client as a whole, but it cannot
 * count a caller that helps, and a job with a max_workers has none.
 */
static void limit_workers(const ws_client *client, struct outgoing_job *outgoing)
{
    const uint64_t most = client->wishes.max_workers, own = outgoing->spec.max_workers;
    if (most && outgoing->call->callback && most < session_workers(client->session))
        outgoing->spec.max_workers = own ? MIN(own, most) : most;
}

/* Decides who gets a job that has passed its checks: the daemon, or the library. */
static int place(ws_client *client, const ws_job *job, struct outgoing_job *outgoing,
                 struct error *error)
{
    struct call *call = outgoing->call;
    call->rank = (enum rank)outgoing->spec.rank;
    if (!call->is_local)
        limit_workers(client, outgoing);
    outgoing->is_held = !client->is_inline && (call->is_local || comes_after_held(job));
    if (outgoing->is_held)
        return client->borrower ? 0 : start_borrower(client, error);
    return call_bind(client, outgoing, fits_in_slot(job, call), error);
}

int call_prepare(ws_client *client, const ws_job *job, const struct call_options *options,
                 struct call *call, struct outgoing_job *outgoing, struct error *error)
{
    memset(call, 0, offsetof(struct call, held));
    int r = job_check_struct(job, error);
    if (r < 0)
        return r;
    if (client->held.is_disconnecting) /* Its local callbacks may still be running. */
        return fail(error, -ECANCELED, DISCONNECTED_FIRST);
    call->callback = table_find(&client->callbacks, (uint32_t)job->callback);
    if (job->callback != (call->callback ? call->callback->id : 0))
        return fail(error, -EINVAL,
                    "the job's callback, %#" PRIx64 ", is not from this client's ws_resolve()",
                    job->callback);
    struct known_module *module = call->callback ? call->callback->module : NULL;
    if (module && module->is_unloaded)
        return fail(error, -EINVAL,
                    "the module of callback '%s' has been unloaded; resolve it again",
                    call->callback->routine.entry.name);
    if ((call->module = module))
        module->users++;
    fill_outgoing(client, outgoing, call, job, options);
    call->limit_ns = options->limit_ns ? options->limit_ns : job_limit_ns(job);
    call->routine =
        call->callback ? &call->callback->routine : routine_without_callback(&outgoing->spec);
    call->result = job->result;
    call->result_size = job_spec_result_size(&outgoing->spec, call->routine);
    set_bounds(outgoing, job);

    r = check_kind(job, call->routine, options, error);
    if (r == 0)
        r = job_spec_check(&outgoing->spec, call->routine, job->after_count, error);
    if (r == 0)
        r = check_after(client, job, error);
    if (r == 0)
        r = check_copies(job, call->routine, error);
    call->is_local = r == 0 && is_local(client, job, options, call->routine);
    for (size_t i = 0; r == 0 && i < job->range_count; i++)
        r = hold_range(client, outgoing, job, i, error);
    if (r == 0)
        r = futures_await_overdue(client, call, error);
    if (r == 0)
        r = place(client, job, outgoing, error);
    if (r < 0)
        call_destroy(&client->heap, call);
    return r;
}

bool call_refit(const ws_job *job, struct outgoing_job *outgoing)
{
    struct error ignored;
    struct allocation *const *held = outgoing->call->held;
    set_bounds(outgoing, job);
    for (size_t i = 0; i < job->range_count; i++) {
        const ws_range *range = &job->ranges[i];
        if (range->flags || !range->size != !outgoing->ranges[i].size)
            return false;
        if ((range->size ? place_range(outgoing, i, *held++, range->data, range->size, &ignored)
                         : job_spec_check_range(&outgoing->spec, outgoing->call->routine, i, 0, 0,
                                                false, &ignored)) < 0)
            return false;
    }
    return true;
}
