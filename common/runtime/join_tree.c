#include "common/runtime/join_tree.h"

#include "common/base/fp_mode.h"

/* Shares and progress lag by up to this much work for each piece. */
#define CHARGE_STEP_NS (500 * MICROSECOND)

/* Long enough for a piece that is not worth splitting to end. */
#define LINGER_NS (6 * MICROSECOND)

struct join_node {
    /* Sides that have not ended. Lowering it hands a side's sums and writes to the other. */
    _Atomic uint32_t open;
    struct join_ref above;
    struct usage sides[2];
};

void usage_charge(struct usage *usage, struct job *job)
{
    job_charge(job, usage->ns);
    if (usage->done)
        atomic_fetch_add_explicit(&job->done, usage->done, memory_order_relaxed);
    usage->ns = usage->done = 0;
}

void usage_charge_if_due(struct usage *usage, struct job *job)
{
    if (usage->ns >= CHARGE_STEP_NS)
        usage_charge(usage, job);
}

bool join_ref_split(struct join_ref *join, struct join_ref *part)
{
    struct join_node *node = malloc(sizeof *node);
    if (!node)
        return false;
    atomic_init(&node->open, 2);
    node->above = *join;
    *join = (struct join_ref){ node, false };
    *part = (struct join_ref){ node, true };
    return true;
}

bool join_ref_merge(struct join_ref *join, const struct join_ref *part)
{
    struct join_node *node = join->node;
    if (part->node != node)
        return false;
    *join = node->above;
    free(node);
    return true;
}

static uint32_t count_open(const struct join_node *node)
{
    return atomic_load_explicit(&node->open, memory_order_relaxed);
}

static void linger(const struct join_node *node)
{
    for (const struct join_node *above = node; (above = above->above.node);)
        if (count_open(above) > 1)
            return;
    for (uint64_t start = 0; count_open(node) > 1;) {
        const uint64_t now = now_ns();
        start = start ? start : now;
        if (now - start >= LINGER_NS)
            return;
    }
}

/* Combining is the module's code. Returns one segment; or, given no `other`, deposits it. */
static struct accumulator *combine(struct job *job, struct worker *worker,
                                   struct accumulator *segment, struct accumulator *other)
{
    struct worker_state *state = &job->pool->workers[worker->index];
    worker_state_enter(state, job, worker, now_ns());
    fp_mode_reset();
    if (job_is_aborted(job))
        free(other ? other : segment);
    else if (other)
        segment = work_merge(job->work, segment, other);
    else
        work_deposit(job->work, segment);
    worker_state_leave(state);
    return other ? segment : NULL;
}

bool join_ref_end(struct join_ref join, struct usage usage, struct job *job, struct worker *worker,
                  bool lingers)
{
    for (struct join_node *node; (node = join.node); free(node)) {
        usage_charge_if_due(&usage, job);
        if (lingers)
            linger(node);
        if (atomic_load(&node->open) > 1) {
            node->sides[join.side] = usage;
            if (atomic_fetch_sub(&node->open, 1) > 1)
                return false;
        }
        const struct usage *other = &node->sides[!join.side];
        usage.ns += other->ns;
        usage.done += other->done;
        if (other->segment)
            usage.segment = usage.segment ? combine(job, worker, usage.segment, other->segment)
                                          : other->segment;
        join = node->above;
    }
    if (usage.segment)
        combine(job, worker, usage.segment, NULL);
    usage_charge(&usage, job);
    return true;
}
