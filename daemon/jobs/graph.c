#include "daemon/jobs/graph.h"

#include <inttypes.h>
#include <string.h>

#define QUIET_NS SECOND

/* The static functions need the account's lock. */

static int find_promise(struct account *account, uint64_t name, struct promise **out,
                        struct error *error)
{
    *out = promises_find(&account->promises, name);
    if (*out && (account->channel || (*out)->state != PROMISE_AWAITED))
        return 0;
    if (name && account->channel)
        return promises_add(&account->promises, name, out, error);
    return fail(error, -EINVAL, "this client has no job named %" PRIu64, name);
}

static int make_promise(struct account *account, uint64_t name, struct promise **out,
                        struct error *error)
{
    *out = promises_find(&account->promises, name);
    return *out && (*out)->state == PROMISE_AWAITED
               ? 0
               : promises_add(&account->promises, name, out, error);
}

static bool is_dormant(const struct job *job)
{
    return !list_is_empty(&job->dormant);
}

static bool is_open_stream(const struct promise *promise)
{
    return promise->job && promise->job->routine->kind == KIND_EACH && is_dormant(promise->job);
}

static void gather_inputs(struct job *job)
{
    for (size_t i = 0; i < job->edge_count && !work_status(job->work); i++) {
        const struct promise *promise = job->edges[i].promise;
        job->inputs[i] =
            (ws_range){ promise->result ? promise->result->bytes : NULL, promise->result_size, 0 };
        if (promise->status) {
            job->failed_input = promise;
            work_fail(job->work, promise->status);
        }
    }
}

/* A stream that resumes another starts with that one's result, for the items before its own. */
static void resume(struct job *job)
{
    struct work *work = job->work;
    const ws_range earlier = job->inputs[0];
    work->view.input_count = 0;
    job->batches.covered = job->batches.end = (uint64_t)job->begin;
    if (work_status(work) || !job->routine->reduces || job->begin <= 0)
        return;
    struct segment *segment = malloc(sizeof *segment + earlier.size);
    if (!segment || earlier.size != work->view.result_size) {
        work_fail(work, segment ? -EINVAL : -ENOMEM);
        free(segment);
        return;
    }
    *segment = (struct segment){ .end = (uint64_t)job->begin };
    memcpy(segment->bytes, earlier.data, earlier.size);
    work_deposit(work, segment); /* It is the first, so no code of the module runs. */
}

static void wake(struct job *job)
{
    if (!is_dormant(job))
        return;
    list_unlink(&job->dormant);
    atomic_fetch_sub(&job->flow->jobs_dormant, 1);
    job->account->open_streams -= job->routine->kind == KIND_EACH;
    for (size_t i = 0; i < job->edge_count; i++)
        list_unlink(&job->edges[i].link);
    pool_queue(job->pool, job->flow, &job->start);
}

static int add_edges(struct job *job, const struct job_request *request, struct error *error)
{
    job->edges = calloc(request->after_count, sizeof *job->edges);
    job->inputs = calloc(request->after_count, sizeof *job->inputs);
    if (!job->edges || !job->inputs)
        return fail_memory(error);
    job->work->view.inputs = job->inputs;
    job->work->view.input_count = request->after_count;

    for (size_t i = 0; i < request->after_count; i++) {
        struct promise *promise;
        const int r = find_promise(job->account, request->after[i], &promise, error);
        if (r < 0)
            return r;
        struct edge *edge = &job->edges[job->edge_count++];
        *edge = (struct edge){ .job = job, .promise = promise_ref(promise) };
        list_init(&edge->link);
        if (promise->state != PROMISE_KEPT) {
            list_append(&promise->edges, &edge->link);
            job->edges_open++;
        }
    }
    if (job->edges_open && job->routine->kind == KIND_EACH)
        return fail(error, -EINVAL, "a foreach can only come after jobs that have ended");
    return 0;
}

static int join_stream(struct job *job, uint64_t name, struct error *error)
{
    const struct promise *promise = promises_find(&job->account->promises, name);
    if (!promise || !is_open_stream(promise))
        return fail(error, -ECANCELED, "the batch's foreach is not open");
    job->stream = promise->job;
    job->work = job->stream->work;
    job->stream->batches.end = MAX(job->stream->batches.end, (uint64_t)job->end);
    atomic_fetch_add(&job->stream->strands, 1);
    return 0;
}

int graph_add(struct job *job, const struct job_request *request, struct error *error)
{
    const struct job_spec *spec = request->spec;
    int r = request->after_count ? add_edges(job, request, error) : 0;
    if (r == 0 && spec->stream)
        r = join_stream(job, spec->stream, error);
    if (r < 0 || !spec->name)
        return r;

    struct promise *promise;
    r = make_promise(job->account, spec->name, &promise, error);
    if (r < 0)
        return r;
    job->promise = promise_ref(promise);
    promise->job = job;
    promise->state = PROMISE_MADE;
    if (promise->cancelled)
        work_fail(job->work, -ECANCELED);
    return 0;
}

bool graph_launch(struct job *job)
{
    const bool is_stream = job->routine->kind == KIND_EACH;
    if (!job->edge_count && !is_stream)
        return true;
    pthread_mutex_lock(&job->account->lock);
    if (!job->edges_open)
        gather_inputs(job);
    if (job->flags & JOB_RESUMES)
        resume(job);
    const bool waits = (job->edges_open || is_stream) && job_goes_on(job);
    if (waits) {
        list_append(&job->account->dormant, &job->dormant);
        atomic_fetch_add(&job->flow->jobs_dormant, 1);
        job->account->open_streams += is_stream;
    }
    pthread_mutex_unlock(&job->account->lock);
    return !waits;
}

static void keep(struct promise *promise, const struct job_outcome *outcome)
{
    promise->state = PROMISE_KEPT;
    promise->job = NULL;
    promise->status = outcome->status;
    promise->message = outcome->status ? strdup(outcome->error->text) : NULL;
    promise_recharge(promise);
    while (!list_is_empty(&promise->edges)) {
        struct edge *edge = CONTAINER_OF(promise->edges.next, struct edge, link);
        list_unlink(&edge->link);
        if (--edge->job->edges_open == 0 && is_dormant(edge->job)) {
            gather_inputs(edge->job);
            wake(edge->job);
        }
    }
}

/* Returns whether it has taken `result`. */
bool graph_keep_promise(struct job *job, const struct job_outcome *outcome, struct segment *result)
{
    struct promise *promise = job->promise;
    if (!promise)
        return false;
    pthread_mutex_lock(&job->account->lock);
    promise->result = result;
    promise->result_size = result ? outcome->result.size : 0;
    promise->done = atomic_load_explicit(&job->done, memory_order_relaxed);
    promise->spill = job->spill;
    job->spill = (struct records){ 0 };
    keep(promise, outcome);
    pthread_mutex_unlock(&job->account->lock);
    return true;
}

void graph_break_promise(struct account *account, uint64_t name, const struct job_outcome *outcome)
{
    struct promise *promise;
    struct error ignored;
    pthread_mutex_lock(&account->lock);
    if (name && make_promise(account, name, &promise, &ignored) == 0)
        keep(promise, outcome);
    pthread_mutex_unlock(&account->lock);
}

void graph_remove(struct job *job)
{
    if (job->promise || job->edge_count) {
        pthread_mutex_lock(&job->account->lock);
        if (job->promise && job->promise->state == PROMISE_MADE) {
            job->promise->state = PROMISE_AWAITED;
            job->promise->job = NULL;
        }
        promise_unref(job->promise);
        for (size_t i = 0; i < job->edge_count; i++) {
            list_unlink(&job->edges[i].link);
            promise_unref(job->edges[i].promise);
        }
        pthread_mutex_unlock(&job->account->lock);
    }
    free(job->edges);
    free(job->inputs);
}

static void cancel(struct job *job, int status)
{
    /* Its own work: a batch's stream may be gone by now, and a batch is too short to matter. */
    work_fail(&job->own_work, status);
    atomic_store(&job->condemned, true);
    /* Once woken, the job may be gone. */
    struct pool *pool = job->pool;
    struct flow *flow = job->flow;
    wake(job);
    atomic_store(&flow->has_failed_jobs, true);
    if (!atomic_load(&pool->is_patrolled))
        pool_call_patrol(pool);
}

void graph_cancel(struct job *job, int status)
{
    pthread_mutex_lock(&job->account->lock);
    cancel(job, status);
    pthread_mutex_unlock(&job->account->lock);
}

uint64_t graph_cancel_numbered(struct account *account, uint64_t number)
{
    uint64_t count = 0;
    pthread_mutex_lock(&account->lock);
    list_for_each(node, &account->jobs) {
        struct job *job = CONTAINER_OF(node, struct job, link);
        if (job_has_callback(job) && (!number || job->number == number)) {
            cancel(job, -ECANCELED);
            count++;
        }
    }
    pthread_mutex_unlock(&account->lock);
    return count;
}

void graph_close(struct account *account)
{
    pthread_mutex_lock(&account->lock);
    while (!list_is_empty(&account->dormant))
        cancel(CONTAINER_OF(account->dormant.next, struct job, dormant), -ECONNRESET);
    pthread_mutex_unlock(&account->lock);
}

int graph_cancel_named(struct account *account, uint64_t name, struct error *error)
{
    struct promise *promise;
    pthread_mutex_lock(&account->lock);
    const int r = find_promise(account, name, &promise, error);
    if (r == 0 && promise->job)
        cancel(promise->job, -ECANCELED);
    else if (r == 0 && promise->state == PROMISE_AWAITED)
        promise->cancelled = true;
    pthread_mutex_unlock(&account->lock);
    return r;
}

int graph_finish_stream(struct account *account, uint64_t name, struct error *error)
{
    struct promise *promise;
    pthread_mutex_lock(&account->lock);
    const int r = find_promise(account, name, &promise, error);
    if (r == 0 && is_open_stream(promise))
        wake(promise->job);
    pthread_mutex_unlock(&account->lock);
    return r;
}

static bool has_early_stream(struct account *account)
{
    list_for_each(node, &account->dormant) {
        const struct job *job = CONTAINER_OF(node, struct job, dormant);
        if (job->routine->kind == KIND_EACH && !job->batches.is_late)
            return true;
    }
    return false;
}

bool graph_has_open_stream(struct account *account)
{
    pthread_mutex_lock(&account->lock);
    const bool has_one = account->open_streams && has_early_stream(account);
    pthread_mutex_unlock(&account->lock);
    return has_one;
}

/* A client that has yet to read output, or to send the rest of a batch, is busy and not quiet. */
static bool has_been_quiet(struct job *stream, uint64_t now)
{
    const uint64_t covered = stream->batches.covered;
    if (!stream->batches.quiet_since_ns || atomic_load(&stream->strands) > 1 ||
        covered != stream->batches.seen_covered || covered != stream->batches.end ||
        promises_have_spill(&stream->account->promises))
        stream->batches.quiet_since_ns = now;
    stream->batches.seen_covered = covered;
    return now - stream->batches.quiet_since_ns >= QUIET_NS;
}

void graph_end_quiet_streams(struct account *account, bool may_resume, uint64_t now)
{
    pthread_mutex_lock(&account->lock);
    list_for_each(node, &account->dormant) {
        struct job *job = CONTAINER_OF(node, struct job, dormant);
        if (job->routine->kind != KIND_EACH || !has_been_quiet(job, now))
            continue;
        /* Slots and their scratch space cannot be taken to another daemon. */
        if (may_resume && job->flags & JOB_MAY_SUSPEND && !job->work->locker_count)
            wake(job);
        else
            cancel(job, -ECONNRESET);
    }
    pthread_mutex_unlock(&account->lock);
}

/* Until its last piece has come, the promise is made but has no job. */
static int restore_piece(struct account *account, const struct restoration *piece,
                         struct error *error)
{
    struct promise *promise = promises_find(&account->promises, piece->name);
    if (piece->offset == 0) {
        int r = quota_check(&account->quota, RESOURCE_JOB_BYTES, piece->result_size, error);
        if (r == 0)
            r = make_promise(account, piece->name, &promise, error);
        if (r < 0)
            return r;
        if (!(promise->result = calloc(1, sizeof *promise->result + piece->result_size)))
            return fail_memory(error);
        promise->state = PROMISE_MADE;
        promise->result_size = piece->result_size;
        promise_recharge(promise);
    }
    if (!promise || promise->state != PROMISE_MADE || promise->job ||
        piece->offset != promise->result->end ||
        piece->bytes.size > promise->result_size - piece->offset)
        return fail(error, -EINVAL, "the pieces of a result must come in order, and fit in it");
    if (piece->bytes.size)
        memcpy(promise->result->bytes + piece->offset, piece->bytes.data, piece->bytes.size);
    promise->result->end += piece->bytes.size;
    if (promise->result->end == promise->result_size)
        keep(promise, &piece->outcome);
    return 0;
}

int graph_restore(struct account *account, const struct restoration *piece, struct error *error)
{
    if (!piece->name || piece->result_size > JOB_MAX_RESULT_SIZE)
        return fail(error, -EINVAL, "a restored job needs a name, and a result of at most %d bytes",
                    JOB_MAX_RESULT_SIZE);
    pthread_mutex_lock(&account->lock);
    const int r = restore_piece(account, piece, error);
    pthread_mutex_unlock(&account->lock);
    return r;
}

void graph_forget(struct account *account, uint64_t name)
{
    pthread_mutex_lock(&account->lock);
    promises_remove(&account->promises, name);
    pthread_mutex_unlock(&account->lock);
}

int graph_progress(struct account *account, uint64_t name, uint64_t *done, struct error *error)
{
    struct promise *promise;
    pthread_mutex_lock(&account->lock);
    const int r = find_promise(account, name, &promise, error);
    if (r == 0)
        *done = promise->job ? atomic_load_explicit(&promise->job->done, memory_order_relaxed)
                             : promise->done;
    pthread_mutex_unlock(&account->lock);
    return r;
}

int graph_read_spill(struct account *account, uint64_t name, uint64_t offset, void *out,
                     size_t *size, struct error *error)
{
    struct promise *promise;
    pthread_mutex_lock(&account->lock);
    const int r = find_promise(account, name, &promise, error);
    *size = r == 0 && offset < promise->spill.used ? MIN(*size, promise->spill.used - offset) : 0;
    if (*size)
        memcpy(out, promise->spill.data + offset, *size);
    /* It may be large, and its place may not be taken over for long. */
    if (*size && offset + *size == promise->spill.used) {
        free(promise->spill.data);
        promise->spill = (struct records){ 0 };
        promise_recharge(promise);
    }
    pthread_mutex_unlock(&account->lock);
    return r;
}
