#include "common/runtime/fork.h"

#include <assert.h>
#include <sched.h>

#include "common/base/fp_mode.h"
#include "common/base/futex.h"
#include "common/runtime/follow_up.h"

/* How long a joiner looks for something to help with. Handing over the seat costs about as much. */
#define JOIN_SPIN_NS (50 * MICROSECOND)

enum child_state {
    CHILD_PUSHED,
    CHILD_KEPT,    /* It could not be pushed, so the join calls it. */
    CHILD_WAITED,  /* Set by the joiner, before it sleeps on the state. */
    CHILD_REFUSED, /* Set by a thief that the host has refused, before it queues the child. */
    CHILD_DONE, /* Set by the thief, as its last touch. It hands over the value and all writes. */
    CHILD_DROPPED, /* Set by the thief instead, if the job was aborted before the child ran. */
};

/* The runtime's record of a fork. It lives in the reserved space of the module's ws_child. */
struct __attribute__((may_alias)) child {
    struct task task;
    const struct strand *parent;
    _Atomic(struct worker *) thief;
    _Atomic uint32_t state;
    int value;
    uint64_t ns;            /* The thief's time, which the joiner charges to the job. */
    struct fp_mode fp_mode; /* The parent's modes when the child was forked. */
};

static_assert(sizeof(struct child) <= sizeof((ws_child){ 0 }.reserved_), "a child must fit");
static_assert(FILL_ENOUGH == 1 && FILL_AMPLE == 2, "modules compare the fill with these");

static struct child *child_in(ws_child *space)
{
    return (struct child *)(void *)space->reserved_;
}

/* Wherever a child runs, it starts in its parent's modes, and what it changes ends with it. */
static int call(ws_task *task, ws_child *space)
{
    if (!strand_of(task)->job->owner->saves_fp_mode)
        return space->fn_(task, space->arg_);
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_set(child_in(space)->fp_mode);
    return space->fn_(task, space->arg_);
}

/*
 * The joiner must not sleep on a child that nobody runs, since it may hold a lock for which every
 * seat's holder is waiting. It is told first, because it may free the child once that is queued.
 */
static void queue_refused(struct job *job, struct child *child)
{
    if (atomic_exchange(&child->state, CHILD_REFUSED) == CHILD_WAITED)
        futex_wake(&child->state);
    job_queue(job, &child->task);
}

/*
 * Runs a child as a strand of its own. The waiting parent keeps the job from ending, so the job
 * counts that strand only if it has a limit to keep.
 */
static void run_stolen(struct task *task, struct worker *worker)
{
    struct child *child = CONTAINER_OF(task, struct child, task);
    struct job *job = child->parent->job;
    if (!job_try_to_enter(job, worker)) {
        queue_refused(job, child);
        return;
    }
    atomic_store(&child->thief, worker);

    struct strand strand;
    strand_init(&strand, job);
    strand_enter(&strand, worker);
    const bool is_dropped = job_is_aborted(job);
    if (!is_dropped) {
        strand.task.result = child->parent->task.result;
        fp_mode_set(child->fp_mode);
        child->value = call(&strand.task, CONTAINER_OF(child, ws_child, reserved_));
        strand_returned(&strand, 0);
        strand_meter(&strand, 1, now_ns());
    }
    strand_leave(&strand);
    if (follow_ups_hand_on(&strand, job->max_strands))
        job_drop_strand(job);
    child->ns = strand.usage.ns;
    sanitizer_release(&child->state);

    /*
     * The joiner may free the child as soon as it sees this. A wake at a dead address is harmless.
     */
    if (atomic_exchange(&child->state, is_dropped ? CHILD_DROPPED : CHILD_DONE) == CHILD_WAITED)
        futex_wake(&child->state);
}

static void offer(struct strand *strand, ws_child *space)
{
    struct job *job = strand->job;
    struct child *child = child_in(space);
    child->task.run = run_stolen;
    child->parent = strand;
    if (!job->owner->saves_fp_mode)
        child->fp_mode = fp_mode_get();
    atomic_init(&child->thief, NULL);
    atomic_init(&child->state, CHILD_PUSHED);

    if (!strand->worker) { /* There are no thieves, and the parent may wait for what this does. */
        child->value = call(&strand->task, space);
        child->ns = 0;
        atomic_init(&child->state, CHILD_DONE);
    } else if (job->max_strands && !job_add_strand(job)) {
        atomic_init(&child->state, CHILD_KEPT);
    } else if (worker_push(strand->worker, &child->task, SCHEDULER_ANY_SEAT) < 0) {
        atomic_init(&child->state, CHILD_KEPT);
        if (job->max_strands)
            job_drop_strand(job);
    }
}

/* The list has the newest child first. It is reversed, so that thieves take the oldest first. */
void fork_offer_all(ws_task *task)
{
    ws_child *oldest = NULL;
    for (ws_child *child; (child = task->unoffered); oldest = child) {
        task->unoffered = child->older_;
        child->older_ = oldest;
    }
    for (; oldest; oldest = oldest->older_)
        offer(strand_of(task), oldest);
}

/* While the host would refuse a thief, the children stay listed, in case the parent blocks. */
void fork_offer_and_yield(ws_task *task)
{
    const struct strand *strand = strand_of(task);
    if (task->unoffered && job_has_room(strand->job))
        fork_offer_all(task);
    if (strand_is_asked_to_yield(strand))
        strand->job->host->yield_in_callback(strand->thread);
}

void fork_child(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg)
{
    child->fn_ = fn;
    child->arg_ = arg;
    child->older_ = task->unoffered;
    task->unoffered = child;
    if (strand_of(task)->job->owner->saves_fp_mode) /* Then every fork comes here. */
        child_in(child)->fp_mode = fp_mode_get();
    fork_offer_and_yield(task);
}

/* Only children may run on top of a join. Other tasks, such as follow-ups, could go on for ever. */
static void run_or_queue(const struct strand *strand, struct task *task)
{
    if (task->run == run_stolen)
        run_stolen(task, strand->worker);
    else
        job_queue(strand->job, task);
}

static bool is_over(struct child *child)
{
    return atomic_load(&child->state) >= CHILD_DONE;
}

/* Returns the value of a child that is over. A dropped child has none, so its parent must stop. */
static int value_of(struct strand *strand, struct child *child)
{
    if (atomic_load(&child->state) == CHILD_DROPPED)
        strand_stop_if_aborted(strand);
    sanitizer_acquire(&child->state);
    strand->usage.ns += child->ns;
    usage_charge_if_due(&strand->usage, strand->job);
    return child->value;
}

/* Runs the thief's forks until the child's state changes, or there has been none for a while. */
static void help_thief(const struct strand *strand, struct child *child)
{
    uint64_t idle_since = now_ns();
    while (atomic_load(&child->state) == CHILD_PUSHED) {
        struct worker *thief = atomic_load(&child->thief);
        struct task *task =
            thief ? worker_steal_while(strand->worker, thief, &child->state, CHILD_PUSHED) : NULL;
        if (task) {
            run_or_queue(strand, task);
            idle_since = now_ns();
        } else if (now_ns() - idle_since > JOIN_SPIN_NS) {
            return;
        }
    }
}

/* Sleeps until the child is over or refused. A host that aborts the job must interrupt this. */
static void sleep_until_over(const struct strand *strand, struct child *child)
{
    if (!atomic_compare_exchange_strong(&child->state, &(uint32_t){ CHILD_PUSHED }, CHILD_WAITED))
        return;
    strand->job->host->set_blocked(strand->thread, true);
    while (atomic_load(&child->state) == CHILD_WAITED) {
        strand_stop_if_aborted(strand);
        futex_wait(&child->state, CHILD_WAITED, NO_DEADLINE);
    }
    strand->job->host->set_blocked(strand->thread, false);
}

/*
 * Takes a refused child out of the job's queue, or returns false once another thief has begun it.
 * Whoever has the child meanwhile is about to queue it or to begin it, so the wait is short.
 */
static bool take_back_refused(const struct strand *strand, struct child *child)
{
    for (; !atomic_load(&child->thief); sched_yield())
        if (task_queue_remove(strand->job->queue, &child->task))
            return true;
    atomic_compare_exchange_strong(&child->state, &(uint32_t){ CHILD_REFUSED }, CHILD_PUSHED);
    return false;
}

/*
 * Looks further for a child that was not on top of the deque, which gave `popped` in its place.
 * Returns true if it has taken the child back, or false once a thief has ended the child.
 */
static bool find_or_await(struct strand *strand, struct child *child, struct task *popped)
{
    /* Each child that runs here ends with the modes reset. */
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_get();
    for (; popped && popped != &child->task; popped = worker_pop(strand->worker))
        run_or_queue(strand, popped);
    if (!popped) /* The host may have moved the child to the front of the job's queue. */
        popped = task_queue_pop(strand->job->queue, &child->task);
    while (!popped && !is_over(child)) {
        if (atomic_load(&child->state) == CHILD_REFUSED && take_back_refused(strand, child))
            return true;
        help_thief(strand, child);
        sleep_until_over(strand, child);
    }
    return popped;
}

int fork_join(ws_task *task, ws_child *space)
{
    struct child *child = child_in(space);
    struct strand *strand = strand_of(task);
    fork_offer_and_yield(task);
    if (task->unoffered && task->unoffered == space) {
        task->unoffered = space->older_;
        return call(task, space);
    }
    fork_offer_all(task);
    const uint32_t state = atomic_load(&child->state);
    if (state >= CHILD_DONE)
        return value_of(strand, child);
    if (state != CHILD_KEPT) {
        /* Thieves take the oldest first, so if they have the child, nothing older is left. */
        struct task *popped = worker_pop(strand->worker);
        if (popped != &child->task && !find_or_await(strand, child, popped))
            return value_of(strand, child);
        if (strand->job->max_strands)
            job_drop_strand(strand->job);
    }
    return call(task, space);
}
