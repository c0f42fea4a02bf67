#include "daemon/monitor/faulted_jobs.h"

#include <inttypes.h>

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"
#include "daemon/faults/library_calls.h"
#include "daemon/faults/lock_waiters.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/graph.h"

/* After the grace, a thread has this long to reach a fork or a join, where it holds no lock. */
#define LAST_CALL_NS (50 * MILLISECOND)

static void describe_crash(int fault, struct error *out)
{
    struct error crash;
    fault_describe(fault, &crash);
    error_format(out, "%.100s; debug it with WSD_MODE=inline", crash.text);
}

static void describe(const struct wrecks *wrecks, const struct job *job, int fault,
                     struct error *out)
{
    if (fault == FAULT_RETIRED)
        error_format(out, "was stopped by force, %" PRIu64 " ms after its job was cancelled",
                     wrecks->grace_ns / MILLISECOND);
    else if (fault == FAULT_EXIT)
        error_format(out, "called exit() or pthread_exit(); return a positive value instead");
    else
        describe_crash(fault, out);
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

/* Blocks while the post's thread holds one of the pool's locks that its job can reach. */
static void await_pools_locks(const struct post *post)
{
    struct pool *pool = post->pool;
    pthread_mutex_t *const locks[] = { &pool->seats[post->seat].trace.lock, &pool->watch.lock,
                                       &post->job->flow->lock, &post->job->account->lock };
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        pthread_mutex_lock(locks[i]);
        pthread_mutex_unlock(locks[i]);
    }
    scheduler_await_lock(pool->scheduler);
}

static bool may_hold_librarys_lock(const struct post *post)
{
    return library_call_may_hold_lock(&post->guard,
                                      job_owner(post->job)->routine->surroundings->code);
}

static void replace_thread(struct wrecks *wrecks, struct post *post, int fault)
{
    if (atomic_load(&post->guard.stop) == STOP_AT_ONCE)
        lock_waiters_wake();
    wrecks->has_lost_a_lock |= may_hold_librarys_lock(post);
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

    await_pools_locks(post); /* If it died holding one, the alarm renews the daemon. */
    /* Threads that the callback started, and would have joined, may go on using its ranges. */
    for (size_t i = 0; owner->routine->traits & TRAIT_USES_THREADS && i < owner->range_count; i++)
        if (owner->buffers[i])
            owner->buffers[i]->keeps_address = true;
    post->job = NULL;
    if (post->has_left_seat)
        quota_add(&job->account->quota, RESOURCE_THREADS, -1);
    post_rest(post);
    wrecks->has_empty_seat |= !scheduler_retire(post->worker);
    job->account->has_lost_a_thread = true;
    job->account->user->retired++;
    wrecks->retired++;
}

static void stop_by_force(const struct wrecks *wrecks, struct post *post, uint64_t overdue_ns)
{
    if (!guard_is_suspended(&post->guard)) {
        guard_ask_to_stop(&post->guard, overdue_ns);
        return;
    }
    if (may_hold_librarys_lock(post)) {
        guard_resume(&post->guard);
        return;
    }
    await_pools_locks(post);
    wrecks->await_shared_locks();
    if (guard_confirm_stop(&post->guard))
        lock_waiters_wake();
}

bool wrecks_inspect(struct wrecks *wrecks, struct post *post, uint64_t now)
{
    const int fault = atomic_load(&post->guard.fault);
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
        stop_by_force(wrecks, post, overdue_ns - wrecks->grace_ns - LAST_CALL_NS);
    else if (job_is_poisoned(owner))
        guard_nudge(&post->guard);
    return true;
}

static bool is_in(struct post *post, void *owner)
{
    return job_owner(post->job) == owner;
}

static void destroy_scratch(struct task *task, struct worker *worker)
{
    struct job *job = CONTAINER_OF(task, struct job, wreck.clean_up);
    struct post *post = &job->pool->posts[worker->index];
    post_enter(post, job, worker, now_ns());
    atomic_store(&job->wreck.is_in_queue, false);
    fp_mode_reset();
    work_destroy_scratch(job->work);
    post_leave(post);
}

/* Returns false if there is nothing to destroy, or a lost thread holds the list. */
static bool queue_clean_up(struct job *job)
{
    struct work *work = &job->own_work;
    if (pthread_mutex_trylock(&work->locker_lock) != 0)
        return false;
    const bool has_scratch = work->lockers;
    pthread_mutex_unlock(&work->locker_lock);
    if (has_scratch) {
        job->wreck.clean_up.run = destroy_scratch;
        atomic_store(&job->wreck.is_in_queue, true);
        pool_queue(job->pool, job->flow, &job->wreck.clean_up);
    }
    return has_scratch;
}

/* A worker that enters the job after this look will find it poisoned. */
bool wrecks_clear(struct wrecks *wrecks)
{
    for (struct job **place = &wrecks->first, *job; (job = *place);) {
        if (atomic_load(&job->wreck.is_in_queue) ||
            posts_visit(wrecks->pool, is_in, job_owner(job)) || queue_clean_up(job)) {
            place = &job->wreck.next;
        } else {
            *place = job->wreck.next;
            job_abandon(job, job_owner(job)->wreck.cause);
        }
    }
    return wrecks->first;
}
