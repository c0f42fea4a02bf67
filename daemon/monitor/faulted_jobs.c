#include "daemon/monitor/faulted_jobs.h"

#include <inttypes.h>
#include <signal.h>

#include "common/loader/traits.h"
#include "daemon/accounts/incidents.h"
#include "daemon/faults/backtrace.h"
#include "daemon/faults/library_calls.h"
#include "daemon/faults/lock_waiters.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/cancel.h"
#include "daemon/jobs/completion.h"
#include "daemon/loop/log.h"
#include "daemon/workers/seat_limit.h"

/* After the grace period, a thread has this long to reach a fork or a join, and retire there. */
#define LAST_CHANCE_NS (50 * MILLISECOND)

/*
 * Logs the worker's fault, and puts it in words for the client. Only the client can tell whether a
 * stray address is one of its own, so the advice for such a crash is left to the library.
 */
static void report(const struct faulted_jobs *faulted, const struct worker_state *state,
                   struct job_fault *out)
{
    const struct routine *routine = state->job->base.owner->routine;
    const int fault = atomic_load(&state->guard.fault);
    struct error what, where;
    const char *advice = "";
    out->address = fault_stray_address(&state->guard);
    if (fault == FAULT_RETIRED) {
        error_format(&what, "was stopped by force, %" PRIu64 " ms after its job was cancelled",
                     faulted->grace_ns / MILLISECOND);
    } else if (fault == FAULT_EXIT) {
        error_format(&what, "called exit() or pthread_exit()");
        advice = "; return a positive value instead";
    } else {
        fault_describe(&state->guard, &what);
        advice = fault == SIGBUS ? "; a mapped file may have shrunk, or its disk be full"
                 : out->address  ? ""
                                 : "; debug it with WSD_MODE=inline";
    }
    backtrace_describe(&state->guard, ((const struct module_env *)routine->env)->code, &where);
    error_prefix(&what, "callback '%s' of module %.200s ", routine->entry.name, routine->module);
    log_event(LOG_ERR, (struct log_subject){ &state->job->account->identity, routine }, "%s%s%s%s",
              what.text, where.text, advice, out->address ? "; " POINTER_HINT : "");
    error_format(&out->cause, "%s%s", what.text, where.text);
    error_append(&out->cause, advice);
}

static void abort_job(struct pool_job *owner, int status)
{
    job_fail(&owner->base, status);
    atomic_store(&owner->base.is_aborted, true);
    cancel_job(owner, status); /* A stream may be deferred, and then has to be started. */
}

/* Lists the job in `entry`, unless it has lost a thread before. */
static void add_faulted(struct faulted_jobs *faulted, struct faulted_job *entry,
                        struct pool_job *job, const struct job_fault *cause)
{
    if (job->fault)
        return;
    job->fault = cause;
    *entry = (struct faulted_job){ .job = job, .next = faulted->first };
    faulted->first = entry;
}

/* Blocks while the worker holds any of the pool's locks that its job can reach. */
static void await_pools_locks(const struct worker_state *state)
{
    await_unlocked(&state->pool->seats[state->meter.seat].trace.lock);
    await_unlocked(&state->pool->watch.lock);
    await_unlocked(&state->job->flow->tasks.lock);
    await_unlocked(&state->job->flow->paused.lock);
    await_unlocked(&state->job->account->lock);
    scheduler_await_lock(state->pool->scheduler);
}

static bool may_hold_librarys_lock(const struct worker_state *state)
{
    const struct module_env *env = state->job->base.owner->routine->env;
    return library_call_may_hold_lock(&state->guard, env->code);
}

/* Takes a thread that has stopped for good out of its job, and gives its seat to another. */
static void replace_thread(struct faulted_jobs *faulted, struct worker_state *state,
                           struct fault_state *fault)
{
    if (atomic_load(&state->guard.stop) == STOP_AT_ONCE)
        lock_waiters_wake();
    faulted->has_lost_a_lock |= may_hold_librarys_lock(state);
    struct pool_job *job = state->job, *owner = pool_job_owner(job);
    const struct routine *routine = owner->base.routine;
    if (!owner->fault)
        report(faulted, state, &fault->cause);
    abort_job(owner, -EFAULT);
    add_faulted(faulted, &fault->stream, owner, &fault->cause);
    add_faulted(faulted, &fault->job, job, owner->fault);

    /* If it stopped with one, SIGALRM has the daemon re-execute itself. */
    await_pools_locks(state);
    /* Threads that the callback started, and would have joined, may go on using its ranges. */
    for (size_t i = 0; routine->traits & TRAIT_USES_THREADS && i < owner->range_count; i++)
        if (owner->buffers[i])
            owner->buffers[i]->keeps_address = true;
    task_queue_remove(&job->flow->paused, &state->wait.resume);
    seat_limit_release(state);
    state->job = NULL;
    if (state->wait.has_left_seat)
        quota_add(&job->account->quota, RESOURCE_THREADS, -1);
    worker_state_release(state);
    faulted->has_empty_seat |= !scheduler_retire(state->worker);
    job->account->has_lost_a_thread = true;
    job->account->user->retired++;
    faulted->retired++;
    const int cause = atomic_load(&state->guard.fault);
    incident_note(cause == FAULT_RETIRED ? INCIDENT_FORCED_STOP
                  : cause == FAULT_EXIT  ? INCIDENT_EXIT
                                         : INCIDENT_CRASH);
}

/* Takes the next of the four steps in fault.h. */
static void stop_by_force(const struct faulted_jobs *faulted, struct worker_state *state,
                          uint64_t overdue_ns)
{
    if (!guard_is_suspended(&state->guard)) {
        guard_ask_to_stop(&state->guard, overdue_ns);
    } else if (may_hold_librarys_lock(state)) {
        guard_resume(&state->guard);
    } else {
        await_pools_locks(state);
        faulted->await_shared_locks();
        if (guard_confirm_stop(&state->guard))
            lock_waiters_wake();
    }
}

bool faulted_jobs_inspect(struct faulted_jobs *faulted, struct worker_state *state,
                          struct fault_state *fault, uint64_t now)
{
    if (atomic_load(&state->guard.fault)) {
        replace_thread(faulted, state, fault);
        return true;
    }
    struct pool_job *owner = pool_job_owner(state->job);
    if (!atomic_load(&owner->is_cancelled) && !atomic_load(&owner->account->closed))
        return false;
    if (!fault->cancelled_ns)
        fault->cancelled_ns = now;
    const uint64_t overdue_ns = now - fault->cancelled_ns;
    if (overdue_ns >= faulted->grace_ns && !job_is_aborted(&owner->base))
        abort_job(owner, -ECONNRESET);
    if (overdue_ns >= faulted->grace_ns + LAST_CHANCE_NS)
        stop_by_force(faulted, state, overdue_ns - faulted->grace_ns - LAST_CHANCE_NS);
    else if (job_is_aborted(&owner->base))
        guard_interrupt(&state->guard); /* The thread may be asleep in a join. */
    return true;
}

static bool is_in(struct worker_state *state, void *owner)
{
    return pool_job_owner(state->job) == owner;
}

static void destroy_scratch(struct task *task, struct worker *worker)
{
    struct faulted_job *entry = CONTAINER_OF(task, struct faulted_job, clean_up);
    struct host_thread *thread = worker_state_enter(entry->job, worker, now_ns());
    atomic_store(&entry->is_queued, false);
    scratch_destroy(&entry->job->base.scratch);
    worker_state_leave(thread);
}

/* Returns false if there is no scratch space to destroy, or a retired thread holds its lock. */
static bool queue_clean_up(struct faulted_job *entry)
{
    struct scratch *scratch = &entry->job->base.scratch;
    if (pthread_mutex_trylock(&scratch->lock) != 0)
        return false;
    const bool has_scratch = scratch->idle;
    pthread_mutex_unlock(&scratch->lock);
    if (has_scratch) {
        entry->clean_up.run = destroy_scratch;
        atomic_store(&entry->is_queued, true);
        job_queue(&entry->job->base, &entry->clean_up);
    }
    return has_scratch;
}

/* A worker that enters a job after this has looked for it there will find the job aborted. */
bool faulted_jobs_clear(struct faulted_jobs *faulted, struct workers *workers)
{
    for (struct faulted_job **place = &faulted->first, *entry; (entry = *place);) {
        if (atomic_load(&entry->is_queued) ||
            workers_visit(workers, is_in, pool_job_owner(entry->job)) || queue_clean_up(entry)) {
            place = &entry->next;
        } else {
            *place = entry->next;
            job_abandon(entry->job);
        }
    }
    return faulted->first;
}
