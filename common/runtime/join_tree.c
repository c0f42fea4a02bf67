#include "common/runtime/join_tree.h"

#include "common/runtime/reduction.h"

/* This is long enough for a piece that is not worth splitting to end. */
#define LINGER_NS (6 * MICROSECOND)

/* This is about what it costs a caller to see that another thread has ended its job. */
#define CALLER_LINGER_NS MICROSECOND

struct join_node {
    /* How many sides have not ended. Lowering it hands a side's writes to the other side. */
    _Atomic uint32_t open;
    struct join_ref above;
    struct side {
        struct usage usage;
        struct accumulator *accumulator;
        void *memory;
    } sides[2];
};

bool join_ref_split(struct join_ref *ref, struct join_ref *part)
{
    struct join_node *node = malloc(sizeof *node);
    if (!node)
        return false;
    atomic_init(&node->open, 2);
    node->above = *ref;
    *ref = (struct join_ref){ node, false };
    *part = (struct join_ref){ node, true };
    return true;
}

bool join_ref_merge(struct join_ref *ref, const struct join_ref *part)
{
    struct join_node *node = ref->node;
    if (part->node != node)
        return false;
    *ref = node->above;
    free(node);
    return true;
}

static uint32_t count_open(const struct join_node *node)
{
    return atomic_load_explicit(&node->open, memory_order_relaxed);
}

/* If the node's other side is all that is left of the tree, this waits a moment for it to end. */
static void linger(const struct join_node *node, uint64_t most_ns)
{
    for (const struct join_node *above = node; (above = above->above.node);)
        if (count_open(above) > 1)
            return;
    for (uint64_t start = 0; count_open(node) > 1;) {
        const uint64_t now = now_ns();
        start = start ? start : now;
        if (now - start >= most_ns)
            return;
    }
}

/* Returns the two accumulators as one. Given no `other`, it gives the first to the job instead. */
static struct accumulator *combine(const struct strand *strand, struct accumulator *one,
                                   struct accumulator *other)
{
    struct job *job = strand->job;
    struct host_thread *thread = job->host->enter(job->context, strand->worker, now_ns());
    if (job_is_aborted(job))
        free(other ? other : one);
    else if (other)
        one = reduction_merge(job, one, other);
    else
        reduction_deposit(job, one);
    job->host->leave(thread);
    return other ? one : NULL;
}

/*
 * Returns how long the strand should wait to be the one that ends the job. A caller then sees the
 * end at once, and the worker on the CPU where a waiter sleeps can wake it most cheaply.
 */
static uint64_t linger_ns(const struct strand *strand)
{
    const struct job_caller *caller = &strand->job->caller;
    if (caller_seat(caller->waiter_seat) == strand->worker->seat)
        return LINGER_NS;
    return caller->steals && caller_seat(caller->seat) == strand->worker->seat ? CALLER_LINGER_NS
                                                                               : 0;
}

bool join_ref_end(struct join_ref ref, struct strand *strand, struct accumulator *accumulator,
                  void *memory)
{
    const uint64_t most_ns = linger_ns(strand);
    for (struct join_node *node; (node = ref.node); free(node)) {
        usage_charge_if_due(&strand->usage, strand->job);
        if (most_ns)
            linger(node, most_ns);
        if (atomic_load(&node->open) > 1) {
            node->sides[ref.side] = (struct side){ strand->usage, accumulator, memory };
            sanitizer_release(node);
            if (atomic_fetch_sub(&node->open, 1) > 1)
                return false;
        }
        sanitizer_acquire(node);
        const struct side *other = &node->sides[!ref.side];
        strand->usage.ns += other->usage.ns;
        strand->usage.done += other->usage.done;
        if (other->accumulator)
            accumulator =
                accumulator ? combine(strand, accumulator, other->accumulator) : other->accumulator;
        free(other->memory);
        ref = node->above;
    }
    if (accumulator)
        combine(strand, accumulator, NULL);
    return true;
}
