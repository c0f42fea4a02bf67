#include "daemon/jobs/graph.h"

#include <inttypes.h>
#include <string.h>

#define QUIET_NS SECOND

/* The static functions need the account's lock. */

static int find_record(struct account *account, uint64_t name, struct job_record **out,
                       struct error *error)
{
    *out = job_records_find(&account->records, name);
    if (*out && (account->channel || (*out)->state != RECORD_EXPECTED))
        return 0;
    if (name && account->channel)
        return job_records_add(&account->records, name, out, error);
    return fail(error, -EINVAL, "this client has no job named %" PRIu64, name);
}

static int make_record(struct account *account, uint64_t name, struct job_record **out,
                       struct error *error)
{
    *out = job_records_find(&account->records, name);
    return *out && (*out)->state == RECORD_EXPECTED
               ? 0
               : job_records_add(&account->records, name, out, error);
}

static bool is_deferred(const struct job *job)
{
    return !list_is_empty(&job->deferred);
}

static bool is_open_stream(const struct job_record *record)
{
    return record->job && record->job->routine->kind == KIND_EACH && is_deferred(record->job);
}

static void gather_inputs(struct job *job)
{
    for (size_t i = 0; i < job->edge_count && !work_status(job->work); i++) {
        const struct job_record *record = job->edges[i].record;
        job->inputs[i] =
            (ws_range){ record->result ? record->result->bytes : NULL, record->result_size, 0 };
        if (record->status) {
            job->failed_input = record;
            work_fail(job->work, record->status);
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
    struct accumulator *segment = malloc(sizeof *segment + earlier.size);
    if (!segment || earlier.size != work->view.result_size) {
        work_fail(work, segment ? -EINVAL : -ENOMEM);
        free(segment);
        return;
    }
    *segment = (struct accumulator){ .end = (uint64_t)job->begin };
    memcpy(segment->bytes, earlier.data, earlier.size);
    work_deposit(work, segment); /* It is the first, so no code of the module runs. */
}

static void wake(struct job *job)
{
    if (!is_deferred(job))
        return;
    list_unlink(&job->deferred);
    atomic_fetch_sub(&job->flow->jobs_deferred, 1);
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
        struct job_record *record;
        const int r = find_record(job->account, request->after[i], &record, error);
        if (r < 0)
            return r;
        struct edge *edge = &job->edges[job->edge_count++];
        *edge = (struct edge){ .job = job, .record = job_record_ref(record) };
        list_init(&edge->link);
        if (record->state != RECORD_ENDED) {
            list_append(&record->edges, &edge->link);
            job->edges_open++;
        }
    }
    if (job->edges_open && job->routine->kind == KIND_EACH)
        return fail(error, -EINVAL, "a foreach can only come after jobs that have ended");
    return 0;
}

static int join_stream(struct job *job, uint64_t name, struct error *error)
{
    const struct job_record *record = job_records_find(&job->account->records, name);
    if (!record || !is_open_stream(record))
        return fail(error, -ECANCELED, "the batch's foreach is not open");
    job->stream = record->job;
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

    struct job_record *record;
    r = make_record(job->account, spec->name, &record, error);
    if (r < 0)
        return r;
    job->record = job_record_ref(record);
    record->job = job;
    record->state = RECORD_ACTIVE;
    if (record->cancelled)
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
        list_append(&job->account->deferred, &job->deferred);
        atomic_fetch_add(&job->flow->jobs_deferred, 1);
        job->account->open_streams += is_stream;
    }
    pthread_mutex_unlock(&job->account->lock);
    return !waits;
}

static void keep(struct job_record *record, const struct job_outcome *outcome)
{
    record->state = RECORD_ENDED;
    record->job = NULL;
    record->status = outcome->status;
    record->message = outcome->status ? strdup(outcome->error->text) : NULL;
    job_record_recharge(record);
    while (!list_is_empty(&record->edges)) {
        struct edge *edge = CONTAINER_OF(record->edges.next, struct edge, link);
        list_unlink(&edge->link);
        if (--edge->job->edges_open == 0 && is_deferred(edge->job)) {
            gather_inputs(edge->job);
            wake(edge->job);
        }
    }
}

/* Returns whether it has taken `result`. */
bool graph_record_outcome(struct job *job, const struct job_outcome *outcome,
                          struct accumulator *result)
{
    struct job_record *record = job->record;
    if (!record)
        return false;
    pthread_mutex_lock(&job->account->lock);
    record->result = result;
    record->result_size = result ? outcome->result.size : 0;
    record->done = atomic_load_explicit(&job->done, memory_order_relaxed);
    record->spill = job->spill;
    job->spill = (struct records){ 0 };
    keep(record, outcome);
    pthread_mutex_unlock(&job->account->lock);
    return true;
}

void graph_record_refusal(struct account *account, uint64_t name, const struct job_outcome *outcome)
{
    struct job_record *record;
    struct error ignored;
    pthread_mutex_lock(&account->lock);
    if (name && make_record(account, name, &record, &ignored) == 0)
        keep(record, outcome);
    pthread_mutex_unlock(&account->lock);
}

void graph_remove(struct job *job)
{
    if (job->record || job->edge_count) {
        pthread_mutex_lock(&job->account->lock);
        if (job->record && job->record->state == RECORD_ACTIVE) {
            job->record->state = RECORD_EXPECTED;
            job->record->job = NULL;
        }
        job_record_unref(job->record);
        for (size_t i = 0; i < job->edge_count; i++) {
            list_unlink(&job->edges[i].link);
            job_record_unref(job->edges[i].record);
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
    atomic_store(&job->is_cancelled, true);
    /* Once woken, the job may be gone. */
    struct pool *pool = job->pool;
    struct flow *flow = job->flow;
    wake(job);
    atomic_store(&flow->has_failed_jobs, true);
    if (!atomic_load(&pool->is_monitored))
        pool_call_monitor(pool);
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
    while (!list_is_empty(&account->deferred))
        cancel(CONTAINER_OF(account->deferred.next, struct job, deferred), -ECONNRESET);
    pthread_mutex_unlock(&account->lock);
}

int graph_cancel_named(struct account *account, uint64_t name, struct error *error)
{
    struct job_record *record;
    pthread_mutex_lock(&account->lock);
    const int r = find_record(account, name, &record, error);
    if (r == 0 && record->job)
        cancel(record->job, -ECANCELED);
    else if (r == 0 && record->state == RECORD_EXPECTED)
        record->cancelled = true;
    pthread_mutex_unlock(&account->lock);
    return r;
}

int graph_finish_stream(struct account *account, uint64_t name, struct error *error)
{
    struct job_record *record;
    pthread_mutex_lock(&account->lock);
    const int r = find_record(account, name, &record, error);
    if (r == 0 && is_open_stream(record))
        wake(record->job);
    pthread_mutex_unlock(&account->lock);
    return r;
}

static bool has_early_stream(struct account *account)
{
    list_for_each(node, &account->deferred) {
        const struct job *job = CONTAINER_OF(node, struct job, deferred);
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
        job_records_have_spill(&stream->account->records))
        stream->batches.quiet_since_ns = now;
    stream->batches.seen_covered = covered;
    return now - stream->batches.quiet_since_ns >= QUIET_NS;
}

void graph_end_quiet_streams(struct account *account, bool may_resume, uint64_t now)
{
    pthread_mutex_lock(&account->lock);
    list_for_each(node, &account->deferred) {
        struct job *job = CONTAINER_OF(node, struct job, deferred);
        if (job->routine->kind != KIND_EACH || !has_been_quiet(job, now))
            continue;
        /* Slots and their scratch space cannot be taken to another daemon. */
        if (may_resume && job->flags & JOB_MAY_SUSPEND && !job->work->slot_count)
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
    struct job_record *record = job_records_find(&account->records, piece->name);
    if (piece->offset == 0) {
        int r = quota_check(&account->quota, RESOURCE_JOB_BYTES, piece->result_size, error);
        if (r == 0)
            r = make_record(account, piece->name, &record, error);
        if (r < 0)
            return r;
        if (!(record->result = calloc(1, sizeof *record->result + piece->result_size)))
            return fail_memory(error);
        record->state = RECORD_ACTIVE;
        record->result_size = piece->result_size;
        job_record_recharge(record);
    }
    if (!record || record->state != RECORD_ACTIVE || record->job ||
        piece->offset != record->result->end ||
        piece->bytes.size > record->result_size - piece->offset)
        return fail(error, -EINVAL, "the pieces of a result must come in order, and fit in it");
    if (piece->bytes.size)
        memcpy(record->result->bytes + piece->offset, piece->bytes.data, piece->bytes.size);
    record->result->end += piece->bytes.size;
    if (record->result->end == record->result_size)
        keep(record, &piece->outcome);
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
    job_records_remove(&account->records, name);
    pthread_mutex_unlock(&account->lock);
}

int graph_progress(struct account *account, uint64_t name, uint64_t *done, struct error *error)
{
    struct job_record *record;
    pthread_mutex_lock(&account->lock);
    const int r = find_record(account, name, &record, error);
    if (r == 0)
        *done = record->job ? atomic_load_explicit(&record->job->done, memory_order_relaxed)
                            : record->done;
    pthread_mutex_unlock(&account->lock);
    return r;
}

int graph_read_spill(struct account *account, uint64_t name, uint64_t offset, void *out,
                     size_t *size, struct error *error)
{
    struct job_record *record;
    pthread_mutex_lock(&account->lock);
    const int r = find_record(account, name, &record, error);
    *size = r == 0 && offset < record->spill.used ? MIN(*size, record->spill.used - offset) : 0;
    if (*size)
        memcpy(out, record->spill.data + offset, *size);
    /* It may be large, and its place may not be taken over for long. */
    if (*size && offset + *size == record->spill.used) {
        free(record->spill.data);
        record->spill = (struct records){ 0 };
        job_record_recharge(record);
    }
    pthread_mutex_unlock(&account->lock);
    return r;
}
