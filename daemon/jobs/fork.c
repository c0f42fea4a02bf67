#include "daemon/jobs/fork.h"

#include "daemon/jobs/fault.h"
#include "daemon/jobs/strand.h"
#include "proto/fp_mode.h"
#include "proto/futex.h"

/* How long a joiner looks for something to help with. Handing over the seat costs about as much. */
#define JOIN_SPIN_NS (50 * MICROSECOND)

enum child_state {
    CHILD_PUSHED,
    CHILD_KEPT,   /* It was not pushed, and is for the join to call. */
    CHILD_WAITED, /* By the joiner, before it sleeps. */
    CHILD_DONE,   /* By the thief, as its last touch. It hands over the value and all writes. */
};

struct __attribute__((may_alias)) child {
    struct task task;
    int (*fn)(ws_task *task, void *arg);
    void *arg;
    struct child *neighbour; /* On the private list. */
    const struct strand *parent;
    _Atomic(struct worker *) thief;
    _Atomic uint32_t state;
    int value;
};

static_assert(sizeof(struct child) <= sizeof(ws_child), "a child lives in the module's ws_child");

/* A child counts as a strand from its fork if the job has a limit, and otherwise only if stolen. */
static void run_stolen(struct task *task, struct worker *worker)
{
    struct child *child = (struct child *)task;
    struct job *job = child->parent->job;
    atomic_store(&child->thief, worker);
    if (!job->max_strands)
        job_add_strand(job);

    struct strand strand;
    strand_init(&strand, job);
    const uint64_t start = strand_enter(&strand, worker);
    /* A child that is dropped is never done, so its parent retires in the join. */
    const bool is_dropped = job_is_poisoned(job);
    if (!is_dropped) {
        strand.frame.task.result = child->parent->frame.task.result;
        child->value = child->fn(&strand.frame.task, child->arg);
        strand_returned(&strand, 0);
        const uint64_t now = now_ns();
        strand_charge(&strand, 1, now - start, now);
    }
    strand_end(&strand);
    if (is_dropped)
        return;

    /* The child may be gone at once. A wake at a dead address is harmless. */
    if (atomic_exchange(&child->state, CHILD_DONE) == CHILD_WAITED)
        futex_wake(&child->state);
}

static void offer(const struct strand *strand, struct child *child)
{
    struct job *job = strand->job;
    child->task.run = run_stolen;
    child->parent = strand;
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
__attribute__((noinline)) void fork_offer_all(ws_task *task)
{
    struct strand *strand = strand_of(task);
    struct child *oldest = NULL;
    for (struct child *child; (child = strand->unoffered); oldest = child) {
        strand->unoffered = child->neighbour;
        child->neighbour = oldest;
    }
    for (; oldest; oldest = oldest->neighbour)
        offer(strand, oldest);
}

__attribute__((noinline)) static void offer_and_check_in(ws_task *task)
{
    fork_offer_all(task);
    strand_check_in(strand_of(task));
}

static bool has_ample(const ws_task *task)
{
    return atomic_load_explicit((const _Atomic uint32_t *)task->stocked, memory_order_relaxed) ==
           STOCK_AMPLE;
}

void fork_child(ws_task *task, ws_child *space, int (*fn)(ws_task *, void *), void *arg)
{
    struct strand *strand = strand_of(task);
    struct child *child = (struct child *)space;
    child->fn = fn;
    child->arg = arg;
    child->neighbour = strand->unoffered;
    strand->unoffered = child;
    if (!has_ample(task))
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

/* Returns when the child is done, or there has been nothing to help with for a while. */
static void help_thief(const struct strand *strand, struct child *child)
{
    uint64_t idle_since = now_ns();
    while (atomic_load(&child->state) != CHILD_DONE) {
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

/* The patrol's nudge ends the sleep if the job is poisoned. */
static void sleep_until_done(const struct strand *strand, struct child *child)
{
    uint32_t expected = CHILD_PUSHED;
    if (!atomic_compare_exchange_strong(&child->state, &expected, CHILD_WAITED))
        return;
    post_go_away(strand->post);
    while (atomic_load(&child->state) != CHILD_DONE) {
        if (job_is_poisoned(strand->job))
            fault_retire();
        futex_wait(&child->state, CHILD_WAITED, NO_DEADLINE);
    }
    post_come_back(strand->post);
}

/* `popped` is what the deque gave in place of the child: nothing, or something pushed after it. */
static bool find_or_await(struct strand *strand, struct child *child, struct task *popped)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    const uint64_t start = now_ns();
    for (; popped && popped != &child->task; popped = worker_pop(strand->worker))
        run_or_pass_on(strand, popped);
    /* If this thread has shed it, that was into an empty queue. */
    if (!popped)
        popped = flow_pop(strand->job->flow, &strand->job->flow->tasks, &child->task);
    if (!popped) {
        help_thief(strand, child);
        sleep_until_done(strand, child);
    }
    strand->excused_ns += now_ns() - start;
    return popped;
}

__attribute__((noinline)) static int join_offered(ws_task *task, struct child *child)
{
    struct strand *strand = strand_of(task);
    offer_and_check_in(task);
    const uint32_t state = atomic_load(&child->state);
    if (state == CHILD_DONE)
        return child->value;
    if (state == CHILD_PUSHED) {
        /* Thieves take the oldest first, so if they have the child, nothing older is left. */
        struct task *popped = worker_pop(strand->worker);
        if (popped != &child->task && !find_or_await(strand, child, popped))
            return child->value;
        if (strand->job->max_strands)
            job_drop_strand(strand->job);
    }
    return child->fn(task, child->arg);
}

int fork_join(ws_task *task, ws_child *space)
{
    struct strand *strand = strand_of(task);
    struct child *child = (struct child *)space;
    if (child != strand->unoffered || !has_ample(task))
        return join_offered(task, child);
    strand->unoffered = child->neighbour;
    return child->fn(task, child->arg);
}
