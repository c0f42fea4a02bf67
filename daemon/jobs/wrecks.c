#include "daemon/jobs/wrecks.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/jobs/fault.h"
#include "daemon/jobs/graph.h"

/* After the grace, a thread has this long to reach a fork or a join, where it holds no lock. */
#define LAST_CALL_NS (50 * MILLISECOND)

static void describe(const struct wrecks *wrecks, const struct job *job, int fault,
                     struct error *out)
{
    if (fault == FAULT_RETIRED)
        error_format(out, "was stopped by force, %" PRIu64 " ms after its job was cancelled",
                     wrecks->grace_ns / MILLISECOND);
    else if (fault == FAULT_EXIT)
        error_format(out, "called exit() or pthread_exit(); return a positive value instead");
    else
        error_format(out, "crashed with SIG%s (%s); debug it with WSD_MODE=inline",
                     sigabbrev_np(fault), sigdescr_np(fault));
    error_prefix(out, "callback '%s' of module %.200s ", job->routine->entry.name,
                 job->routine->module);
}

static void poison(struct job *owner, int status)
{
    work_fail(owner->work, status);
    atomic_store(&owner->poisoned, true);
    graph_cancel(owner, status); /* In case it is a stream, and dormant. */
}

static void add_wreck(struct wrecks *wrecks, struct job *job)
{
    if (job->wreck.is_listed)
        return;
    job->wreck.is_listed = true;
    job->wreck.next = wrecks->first;
    wrecks->first = job;
}

static void replace_thread(struct wrecks *wrecks, struct post *post, int fault)
{
    struct job *job = post->job, *owner = job_owner(job);
    if (!owner->wreck.is_listed) {
        struct error *cause = &post->cause;
        describe(wrecks, owner, fault, cause);
        owner->wreck.cause = cause;
        wrecks->report(owner, cause);
    }
    poison(owner, -EFAULT);
    add_wreck(wrecks, owner);
    add_wreck(wrecks, job);

    /* If it died holding this, waiting here lets the alarm renew the daemon. */
    pthread_mutex_t *trace_lock = &wrecks->pool->seats[post->seat].trace.lock;
    pthread_mutex_lock(trace_lock);
    pthread_mutex_unlock(trace_lock);

    post->job = NULL;
    if (post->has_left_seat)
        quota_add(&job->account->quota, RESOURCE_THREADS, -1);
    post_rest(post);
    wrecks->has_empty_seat |= !scheduler_retire(post->worker);
    job->account->user->retired++;
    wrecks->retired++;
}

bool wrecks_inspect(struct wrecks *wrecks, struct post *post, uint64_t now)
{
    const int fault = atomic_load(&post->fault);
    if (fault) {
        replace_thread(wrecks, post, fault);
        return true;
    }
    struct job *owner = job_owner(post->job);
    if (!atomic_load(&owner->condemned) && !atomic_load(&owner->account->closed))
        return false;
    if (!post->condemned_ns)
        post->condemned_ns = now;
    const uint64_t overdue_ns = now - post->condemned_ns;
    if (overdue_ns >= wrecks->grace_ns && !job_is_poisoned(owner))
        poison(owner, -ECONNRESET);
    if (overdue_ns >= wrecks->grace_ns + LAST_CALL_NS)
        atomic_store_explicit(&post->must_retire, true, memory_order_relaxed);
    if (job_is_poisoned(owner))
        fault_nudge(post);
    return true;
}

static bool is_in(struct post *post, void *owner)
{
    return job_owner(post->job) == owner;
}

/* A worker that enters the job after this look will find it poisoned. */
bool wrecks_clear(struct wrecks *wrecks)
{
    for (struct job **place = &wrecks->first, *job; (job = *place);) {
        if (posts_visit(wrecks->pool, is_in, job_owner(job))) {
            place = &job->wreck.next;
        } else {
            *place = job->wreck.next;
            job_abandon(job, job_owner(job)->wreck.cause);
        }
    }
    return wrecks->first;
}
