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

static void describe(const struct faulted_jobs *faulted, const struct job *job, int fault,
                     struct error *out)
{
    if (fault == FAULT_RETIRED)
        error_format(out, "was stopped by force, %" PRIu64 " ms after its job was cancelled",
                     faulted->grace_ns / MILLISECOND);
    else if (fault == FAULT_EXIT)
        error_format(out, "called exit() or pthread_exit(); return a positive value instead");
    else
        describe_crash(fault, out);
    error_prefix(out, "callback '%s' of module %.200s ", job->routine->entry.name,
                 job->routine->module);
}

static void abort_job(struct job *owner, int status)
{
    work_fail(owner->work, status);
    atomic_store(&owner->aborted, true);
    graph_cancel(owner, status); /* In case it is a stream, and deferred. */
}

static void add_faulted(struct faulted_jobs *faulted, struct job *job)
{
    if (job->fault.is_listed)
        return;
    job->fault.is_listed = true;
    job->fault.next = faulted->first;
    faulted->first = job;
}

/* Blocks while the post's thread holds one of the pool's locks that its job can reach. */
static void await_pools_locks(const struct worker_state *state)
{
    struct pool *pool = state->pool;
    pthread_mutex_t *const locks[] = { &pool->seats[state->seat].trace.lock, &pool->watch.lock,
                                       &state->job->flow->lock, &state->job->account->lock };
    for (size_t i = 0; i < COUNT_OF(locks); i++) {
        pthread_mutex_lock(locks[i]);
        pthread_mutex_unlock(locks[i]);
    }
    scheduler_await_lock(pool->scheduler);
}

static bool may_hold_librarys_lock(const struct worker_state *state)
{
    return library_call_may_hold_lock(&state->guard, job_owner(state->job)->routine->env->code);
}

static void replace_thread(struct faulted_jobs *faulted, struct worker_state *state, int fault)
{
    if (atomic_load(&state->guard.stop) == STOP_AT_ONCE)
        lock_waiters_wake();
    faulted->has_lost_a_lock |= may_hold_librarys_lock(state);
    struct job *job = state->job, *owner = job_owner(job);
    if (!owner->fault.is_listed) {
        struct error *cause = &state->cause;
        describe(faulted, owner, fault, cause);
        owner->fault.cause = cause;
        faulted->report(owner, cause);
    }
    abort_job(owner, -EFAULT);
    add_faulted(faulted, owner);
    add_faulted(faulted, job);

    await_pools_locks(state); /* If it died holding one, the alarm renews the daemon. */
    /* Threads that the callback started, and would have joined, may go on using its ranges. */
    for (size_t i = 0; owner->routine->traits & TRAIT_USES_THREADS && i < owner->range_count; i++)
        if (owner->buffers[i])
            owner->buffers[i]->keeps_address = true;
    state->job = NULL;
    if (state->has_left_seat)
        quota_add(&job->account->quota, RESOURCE_THREADS, -1);
    worker_state_release(state);
    faulted->has_empty_seat |= !scheduler_retire(state->worker);
    job->account->has_lost_a_thread = true;
    job->account->user->retired++;
    faulted->retired++;
}

static void stop_by_force(const struct faulted_jobs *faulted, struct worker_state *state,
                          uint64_t overdue_ns)
{
    if (!guard_is_suspended(&state->guard)) {
        guard_ask_to_stop(&state->guard, overdue_ns);
        return;
    }
    if (may_hold_librarys_lock(state)) {
        guard_resume(&state->guard);
        return;
    }
    await_pools_locks(state);
    faulted->await_shared_locks();
    if (guard_confirm_stop(&state->guard))
        lock_waiters_wake();
}

bool faulted_jobs_inspect(struct faulted_jobs *faulted, struct worker_state *state, uint64_t now)
{
    const int fault = atomic_load(&state->guard.fault);
    if (fault) {
        replace_thread(faulted, state, fault);
        return true;
    }
    struct job *owner = job_owner(state->job);
    if (!atomic_load(&owner->is_cancelled) && !atomic_load(&owner->account->closed))
        return false;
    if (!state->cancelled_ns)
        state->cancelled_ns = now;
    const uint64_t overdue_ns = now - state->cancelled_ns;
    if (overdue_ns >= faulted->grace_ns && !job_is_aborted(owner))
        abort_job(owner, -ECONNRESET);
    if (overdue_ns >= faulted->grace_ns + LAST_CALL_NS)
        stop_by_force(faulted, state, overdue_ns - faulted->grace_ns - LAST_CALL_NS);
    else if (job_is_aborted(owner))
        guard_interrupt(&state->guard);
    return true;
}

static bool is_in(struct worker_state *state, void *owner)
{
    return job_owner(state->job) == owner;
}

static void destroy_scratch(struct task *task, struct worker *worker)
{
    struct job *job = CONTAINER_OF(task, struct job, fault.clean_up);
    struct worker_state *state = &job->pool->workers[worker->index];
    worker_state_enter(state, job, worker, now_ns());
    atomic_store(&job->fault.is_in_queue, false);
    fp_mode_reset();
    work_destroy_scratch(job->work);
    worker_state_leave(state);
}

/* Returns false if there is nothing to destroy, or a lost thread holds the list. */
static bool queue_clean_up(struct job *job)
{
    struct work *work = &job->own_work;
    if (pthread_mutex_trylock(&work->slot_lock) != 0)
        return false;
    const bool has_scratch = work->idle_slots;
    pthread_mutex_unlock(&work->slot_lock);
    if (has_scratch) {
        job->fault.clean_up.run = destroy_scratch;
        atomic_store(&job->fault.is_in_queue, true);
        pool_queue(job->pool, job->flow, &job->fault.clean_up);
    }
    return has_scratch;
}

/* A worker that enters the job after this look will find it aborted. */
bool faulted_jobs_clear(struct faulted_jobs *faulted)
{
    for (struct job **place = &faulted->first, *job; (job = *place);) {
        if (atomic_load(&job->fault.is_in_queue) ||
            workers_visit(faulted->pool, is_in, job_owner(job)) || queue_clean_up(job)) {
            place = &job->fault.next;
        } else {
            *place = job->fault.next;
            job_abandon(job, job_owner(job)->fault.cause);
        }
    }
    return faulted->first;
}
