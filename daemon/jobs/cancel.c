#include "daemon/jobs/cancel.h"

#include "daemon/jobs/deferral.h"
#include "daemon/jobs/names.h"

void cancel_job_locked(struct pool_job *job, int status)
{
    struct pool *pool = job->pool;
    struct flow *flow = job->flow;
    struct account *account = job->account;
    /* A batch is left to run. It is short, and the stream that has its status may be gone. */
    if (pool_job_owner(job) == job)
        job_fail(&job->base, status);
    if (!atomic_exchange(&job->is_cancelled, true) && !list_is_empty(&job->link) &&
        !pool_job_is(job, KIND_LOAN))
        atomic_fetch_add(&account->jobs_cancelled, 1);
    deferral_end(job);
    atomic_store(&flow->has_failed_jobs, true);
    if (atomic_load(&account->is_paused))
        pool_look_again(pool, account);
    pool_wake_monitor(pool);
}

void cancel_job(struct pool_job *job, int status)
{
    HOLD_LOCK(&job->account->lock);
    cancel_job_locked(job, status);
}

int cancel_named(struct account *account, uint64_t name, struct error *error)
{
    struct job_record *record;
    HOLD_LOCK(&account->lock);
    const int r = names_find(account, name, &record, error);
    if (r == 0 && record->job)
        cancel_job_locked(pool_job_of(record->job), -ECANCELED);
    else if (r == 0 && job_record_is_expected(record))
        record->cancelled = true;
    return r;
}

uint64_t cancel_numbered(struct account *account, uint64_t number)
{
    uint64_t count = 0;
    HOLD_LOCK(&account->lock);
    list_for_each(struct pool_job, job, &account->jobs, link) {
        if (pool_job_has_callback(job) && (!number || job->number == number)) {
            cancel_job_locked(job, -ECANCELED);
            count++;
        }
    }
    return count;
}

/* Jobs that run see for themselves that the account is closed. Deferred ones have to be started. */
void cancel_account(struct pool *pool, struct account *account)
{
    account_close(account);
    HOLD_LOCK(&account->lock);
    list_for_each(struct pool_job, job, &account->deferred, deferred)
        cancel_job_locked(job, -ECONNRESET);
    if (atomic_load(&account->jobs_active))
        pool_look_again(pool, account);
}
