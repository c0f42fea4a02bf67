#include "common/runtime/join_tree.h"

#include "common/base/fp_mode.h"

/* Shares and progress lag by up to this much work for each piece. */
#define BILLING_NS (500 * MICROSECOND)

/* Long enough for a piece that is not worth splitting to end. */
#define LINGER_NS (6 * MICROSECOND)

struct subtotal {
    /* Sides that have not ended. Lowering it hands a side's sums and writes to the other. */
    _Atomic uint32_t open;
    struct stake above;
    struct sums sides[2];
};

void sums_bill(struct sums *sums, struct job *job)
{
    job_charge(job, sums->ns);
    if (sums->done)
        atomic_fetch_add_explicit(&job->done, sums->done, memory_order_relaxed);
    sums->ns = sums->done = 0;
}

void sums_bill_if_due(struct sums *sums, struct job *job)
{
    if (sums->ns >= BILLING_NS)
        sums_bill(sums, job);
}

bool stake_split(struct stake *stake, struct stake *part)
{
    struct subtotal *subtotal = malloc(sizeof *subtotal);
    if (!subtotal)
        return false;
    atomic_init(&subtotal->open, 2);
    subtotal->above = *stake;
    *stake = (struct stake){ subtotal, false };
    *part = (struct stake){ subtotal, true };
    return true;
}

bool stake_merge(struct stake *stake, const struct stake *part)
{
    struct subtotal *subtotal = stake->subtotal;
    if (part->subtotal != subtotal)
        return false;
    *stake = subtotal->above;
    free(subtotal);
    return true;
}

static uint32_t count_open(const struct subtotal *subtotal)
{
    return atomic_load_explicit(&subtotal->open, memory_order_relaxed);
}

static void linger(const struct subtotal *subtotal)
{
    for (const struct subtotal *above = subtotal; (above = above->above.subtotal);)
        if (count_open(above) > 1)
            return;
    for (uint64_t start = 0; count_open(subtotal) > 1;) {
        const uint64_t now = now_ns();
        start = start ? start : now;
        if (now - start >= LINGER_NS)
            return;
    }
}

/* Combining is the module's code. Returns one segment; or, given no `other`, deposits it. */
static struct segment *combine(struct job *job, struct worker *worker, struct segment *segment,
                               struct segment *other)
{
    struct post *post = &job->pool->posts[worker->index];
    post_enter(post, job, worker, now_ns());
    fp_mode_reset();
    if (job_is_poisoned(job))
        free(other ? other : segment);
    else if (other)
        segment = work_merge(job->work, segment, other);
    else
        work_deposit(job->work, segment);
    post_leave(post);
    return other ? segment : NULL;
}

bool stake_end(struct stake stake, struct sums sums, struct job *job, struct worker *worker,
               bool lingers)
{
    for (struct subtotal *subtotal; (subtotal = stake.subtotal); free(subtotal)) {
        sums_bill_if_due(&sums, job);
        if (lingers)
            linger(subtotal);
        if (atomic_load(&subtotal->open) > 1) {
            subtotal->sides[stake.side] = sums;
            if (atomic_fetch_sub(&subtotal->open, 1) > 1)
                return false;
        }
        const struct sums *other = &subtotal->sides[!stake.side];
        sums.ns += other->ns;
        sums.done += other->done;
        if (other->segment)
            sums.segment =
                sums.segment ? combine(job, worker, sums.segment, other->segment) : other->segment;
        stake = subtotal->above;
    }
    if (sums.segment)
        combine(job, worker, sums.segment, NULL);
    sums_bill(&sums, job);
    return true;
}
