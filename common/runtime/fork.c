#include "common/runtime/fork.h"

#include "common/base/fp_mode.h"
#include "common/base/futex.h"
#include "common/loader/traits.h"
#include "common/runtime/strand.h"
#include "daemon/faults/fault.h"

/* How long a joiner looks for something to help with. Handing over the seat costs about as much. */
#define JOIN_SPIN_NS (50 * MICROSECOND)

enum child_state {
    CHILD_PUSHED,
    CHILD_KEPT,    /* It was not pushed, and is for the join to call. */
    CHILD_WAITED,  /* By the joiner, before it sleeps. */
    CHILD_DONE,    /* By the thief, as its last touch. It hands over the value and all writes. */
    CHILD_DROPPED, /* By the thief instead, since the job is aborted. */
};

/* It lives in a ws_child's reserved space. */
struct __attribute__((may_alias)) child {
    struct task task;
    const struct strand *parent;
    _Atomic(struct worker *) thief;
    _Atomic uint32_t state;
    int value;
    uint64_t ns;            /* The thief's time, for the joiner to bill. */
    struct fp_mode fp_mode; /* The parent's at the fork, if its module ever changes them. */
};

static_assert(sizeof(struct child) <= sizeof((ws_child){ 0 }.reserved_), "a child must fit");
static_assert(FILL_ENOUGH == 1 && FILL_AMPLE == 2, "modules compare the stock with these");

static struct child *child_in(ws_child *space)
{
    return (struct child *)(void *)space->reserved_;
}

/* Wherever a child runs, it starts in its parent's modes, and what it changes ends with it. */
static int call(const struct strand *strand, ws_task *task, ws_child *space)
{
    if (!(strand->traits & TRAIT_SETS_FP_MODE))
        return space->fn_(task, space->arg_);
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_set(child_in(space)->fp_mode);
    return space->fn_(task, space->arg_);
}

/*
 * Only a job with a limit counts a child, from its fork on. Its parent keeps the job from ending.
 */
static void run_stolen(struct task *task, struct worker *worker)
{
    struct child *child = CONTAINER_OF(task, struct child, task);
    struct job *job = child->parent->job;
    atomic_store(&child->thief, worker);

    struct strand strand;
    strand_init(&strand, job);
    strand_enter(&strand, worker);
    const bool is_dropped = job_is_aborted(job);
    if (!is_dropped) {
        strand.frame.task.result = child->parent->frame.task.result;
        child->value = call(&strand, &strand.frame.task, CONTAINER_OF(child, ws_child, reserved_));
        strand_returned(&strand, 0);
        strand_charge(&strand, 1, now_ns());
    }
    child->ns = strand_end_child(&strand);

    /* The child may be gone at once. A wake at a dead address is harmless. */
    if (atomic_exchange(&child->state, is_dropped ? CHILD_DROPPED : CHILD_DONE) == CHILD_WAITED)
        futex_wake(&child->state);
}

static void offer(const struct strand *strand, struct child *child)
{
    struct job *job = strand->job;
    child->task.run = run_stolen;
    child->parent = strand;
    if (strand->traits & TRAIT_SETS_FP_MODE)
        child->fp_mode = fp_mode_get();
    atomic_init(&child->thief, NULL);
    atomic_init(&child->state, CHILD_PUSHED);

    if (job->max_strands && !job_add_strand(job)) {
        atomic_init(&child->state, CHILD_KEPT);
    } else if (worker_push(strand->worker, &child->task, NO_SEAT) < 0) {
        atomic_init(&child->state, CHILD_KEPT);
        if (job->max_strands)
            job_drop_strand(job);
    }
}

/* Oldest first, as they would have been pushed. */
void fork_offer_all(ws_task *task)
{
    ws_child *oldest = NULL;
    for (ws_child *child; (child = task->unoffered); oldest = child) {
        task->unoffered = child->older_;
        child->older_ = oldest;
    }
    for (; oldest; oldest = oldest->older_)
        offer(strand_of(task), child_in(oldest));
}

static void offer_and_check_in(ws_task *task)
{
    fork_offer_all(task);
    strand_check_in(strand_of(task));
}

void fork_child(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg)
{
    child->fn_ = fn;
    child->arg_ = arg;
    child->older_ = task->unoffered;
    task->unoffered = child;
    offer_and_check_in(task);
}

/* Only children may run on top of a join. Follow-ups, for one, could go on for ever. */
static void run_or_pass_on(const struct strand *strand, struct task *task)
{
    if (task->run == run_stolen)
        run_stolen(task, strand->worker);
    else
        strand_queue(strand, task);
}

static bool is_over(struct child *child)
{
    return atomic_load(&child->state) >= CHILD_DONE;
}

/* A child that was dropped has none, so its parent can go no further. */
static int value_of(struct strand *strand, struct child *child)
{
    if (atomic_load(&child->state) == CHILD_DROPPED)
        fault_retire();
    strand->usage.ns += child->ns;
    usage_charge_if_due(&strand->usage, strand->job);
    return child->value;
}

/* Returns when the child is done, or there has been nothing to help with for a while. */
static void help_thief(const struct strand *strand, struct child *child)
{
    uint64_t idle_since = now_ns();
    while (!is_over(child)) {
        struct worker *thief = atomic_load(&child->thief);
        struct task *task =
            thief ? worker_steal_while(strand->worker, thief, &child->state, CHILD_PUSHED) : NULL;
        if (task) {
            run_or_pass_on(strand, task);
            idle_since = now_ns();
        } else if (now_ns() - idle_since > JOIN_SPIN_NS) {
            return;
        }
    }
}

/* The monitor's nudge ends the sleep if the job is aborted. */
static void sleep_until_done(const struct strand *strand, struct child *child)
{
    uint32_t expected = CHILD_PUSHED;
    if (!atomic_compare_exchange_strong(&child->state, &expected, CHILD_WAITED))
        return;
    wait_begin(strand->state);
    while (!is_over(child)) {
        if (job_is_aborted(strand->job))
            fault_retire();
        futex_wait(&child->state, CHILD_WAITED, NO_DEADLINE);
    }
    wait_end(strand->state);
}

/* `popped` is what the deque gave in place of the child: nothing, or something pushed after it. */
static bool find_or_await(struct strand *strand, struct child *child, struct task *popped)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    for (; popped && popped != &child->task; popped = worker_pop(strand->worker))
        run_or_pass_on(strand, popped);
    /* If this thread has shed it, that was into an empty queue. */
    if (!popped)
        popped = flow_pop(strand->job->flow, &strand->job->flow->tasks, &child->task);
    if (!popped) {
        help_thief(strand, child);
        sleep_until_done(strand, child);
    }
    return popped;
}

int fork_join(ws_task *task, ws_child *space)
{
    struct child *child = child_in(space);
    struct strand *strand = strand_of(task);
    offer_and_check_in(task);
    const uint32_t state = atomic_load(&child->state);
    if (state >= CHILD_DONE)
        return value_of(strand, child);
    if (state == CHILD_PUSHED) {
        /* Thieves take the oldest first, so if they have the child, nothing older is left. */
        struct task *popped = worker_pop(strand->worker);
        if (popped != &child->task && !find_or_await(strand, child, popped))
            return value_of(strand, child);
        if (strand->job->max_strands)
            job_drop_strand(strand->job);
    }
    return call(strand, task, space);
}
