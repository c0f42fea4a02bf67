#include "daemon/jobs/names.h"

#include <inttypes.h>

#include "daemon/jobs/deferral.h"

int names_find(struct account *account, uint64_t name, struct job_record **out, struct error *error)
{
    *out = job_records_find(&account->records, name);
    if (*out && (account->channel || !job_record_is_expected(*out)))
        return 0;
    if (name && account->channel)
        return job_records_add(&account->records, name, out, error);
    return fail(error, -EINVAL, "this client has no job named %" PRIu64, name);
}

/* Borrows the record for a new job of that name: the one that expects it, or else a new one. */
static int claim_record(struct account *account, uint64_t name, struct job_record **out,
                        struct error *error)
{
    *out = job_records_find(&account->records, name);
    return *out && job_record_is_expected(*out)
               ? 0
               : job_records_add(&account->records, name, out, error);
}

int names_add(struct pool_job *job, uint64_t name, struct error *error)
{
    struct job_record *record;
    const int r = claim_record(job->account, name, &record, error);
    if (r < 0)
        return r;
    job->record = job_record_ref(record);
    record->job = &job->base;
    if (record->cancelled)
        job_fail(&job->base, -ECANCELED);
    return 0;
}

static void start_when_ready(struct dependencies *after)
{
    struct pool_job *job = CONTAINER_OF(after, struct pool_job, base.after);
    if (deferral_holds(job)) { /* Otherwise it is still being admitted. */
        job_take_inputs(&job->base);
        deferral_end(job);
    }
}

/* Marks a record as ended. The caller stores any result first, and holds the account's lock. */
static void end_record(struct job_record *record, const struct job_outcome *outcome)
{
    record->job = NULL;
    record->message = outcome->status ? strdup(outcome->message) : NULL;
    job_record_update_charge(record);
    const ws_range result = { record->result ? record->result->bytes : NULL, record->result_size,
                              0 };
    predecessor_end(
        &record->end,
        (struct job_outcome){ outcome->status, record->message, result, 0, outcome->stray_address },
        start_when_ready);
}

void names_record_outcome(struct pool_job *job, const struct job_outcome *outcome)
{
    struct job_record *record = job->record;
    struct job *base = &job->base;
    /* The quota is charged for all of the spill's allocation, so the unused part goes back. */
    struct records spill = base->batch.spill;
    uint8_t *tight = spill.used ? realloc(spill.data, spill.used) : NULL;
    base->batch.spill = (struct records){ 0 };

    HOLD_LOCK(&job->account->lock);
    record->spill = tight ? (struct records){ tight, spill.used, spill.used } : spill;
    record->done = atomic_load_explicit(&base->done, memory_order_relaxed);
    if (base->result && !outcome->status) {
        record->result = base->result;
        record->result_size = outcome->result.size;
        base->result = NULL;
    }
    end_record(record, outcome);
}

void names_record_refusal(struct account *account, uint64_t name, const struct job_outcome *outcome)
{
    struct job_record *record;
    HOLD_LOCK(&account->lock);
    if (name && claim_record(account, name, &record, &(struct error){ 0 }) == 0)
        end_record(record, outcome);
}

void names_release(struct pool_job *job)
{
    struct dependencies *after = &job->base.after;
    if (!job->record && !after->count)
        return;
    HOLD_LOCK(&job->account->lock);
    if (job->record) /* A job that is discarded before it ends leaves its record empty. */
        job->record->job = NULL;
    job_record_unref(job->record);
    dependencies_stop_waiting(after);
    for (size_t i = 0; i < after->count; i++)
        job_record_unref(CONTAINER_OF(after->edges[i].from, struct job_record, end));
}

void names_forget(struct account *account, uint64_t name)
{
    HOLD_LOCK(&account->lock);
    job_records_remove(&account->records, name);
}

int names_progress(struct account *account, uint64_t name, uint64_t *done, struct error *error)
{
    struct job_record *record;
    HOLD_LOCK(&account->lock);
    const int r = names_find(account, name, &record, error);
    if (r == 0)
        *done = record->job ? atomic_load_explicit(&record->job->done, memory_order_relaxed)
                            : record->done;
    return r;
}

int names_read_spill(struct account *account, uint64_t name, uint64_t offset, void *out,
                     size_t *size, struct error *error)
{
    struct job_record *record;
    HOLD_LOCK(&account->lock);
    const int r = names_find(account, name, &record, error);
    *size = r == 0 && offset < record->spill.used ? MIN(*size, record->spill.used - offset) : 0;
    if (*size)
        memcpy(out, record->spill.data + offset, *size);
    /* A spill may be large and its name may not be reused for long, so the last read frees it. */
    if (*size && offset + *size == record->spill.used) {
        free(record->spill.data);
        record->spill = (struct records){ 0 };
        job_record_update_charge(record);
    }
    return r;
}

int names_restore(struct account *account, uint64_t name, const struct job_outcome *outcome,
                  uint64_t result_size, uint64_t offset, struct error *error)
{
    if (!name || result_size > JOB_MAX_RESULT_SIZE)
        return fail(error, -EINVAL, "a restored job needs a name, and a result of at most %d bytes",
                    JOB_MAX_RESULT_SIZE);
    HOLD_LOCK(&account->lock);
    struct job_record *record = job_records_find(&account->records, name);
    if (offset == 0) {
        int r = quota_check(&account->quota, RESOURCE_JOB_BYTES, result_size, error);
        if (r < 0 || (r = claim_record(account, name, &record, error)) < 0)
            return r;
        if (!(record->result = calloc(1, sizeof *record->result + result_size)))
            return fail_memory(error);
        record->result_size = result_size;
        job_record_update_charge(record);
    }
    const ws_range part = outcome->result;
    if (!record || !job_record_is_restoring(record) || offset != record->result->end ||
        part.size > record->result_size - offset)
        return fail(error, -EINVAL, "the parts of a result must come in order, and fit in it");
    if (part.size)
        memcpy(record->result->bytes + offset, part.data, part.size);
    record->result->end += part.size;
    if (record->result->end == record->result_size)
        end_record(record, outcome);
    return 0;
}
