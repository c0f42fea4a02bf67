/*
 * How the pieces of a loop end without all writing to the job. A piece that splits shares a
 * *subtotal* with its part. Whichever ends first leaves its sums there, and the other carries both
 * on up. So the subtotals form a tree, each line has two writers, and the job counts the whole tree
 * as one strand.
 */
#pragma once

#include "daemon/jobs/job.h"

/* What a strand has done that its job has not been told of. */
struct sums {
    uint64_t ns, done;
    struct segment *segment; /* Only once it has ended. */
};

/* One side of a subtotal. Zeroed, it stands for a strand that the job itself counts. */
struct stake {
    struct subtotal *subtotal;
    bool side;
};

/* Tells the job of the time and the indices. The second waits until they are worth the writes. */
void sums_bill(struct sums *sums, struct job *job);
void sums_bill_if_due(struct sums *sums, struct job *job);

/* Makes two stakes of one. False: out of memory. */
bool stake_split(struct stake *stake, struct stake *part);

/* Undoes the last split, for a part that has not run. False: `part` is not from that. */
bool stake_merge(struct stake *stake, const struct stake *part);

/*
 * Ends a stake, on a worker that has left its post. Returns whether it was the tree's last, which
 * leaves the job's strand to be ended. If not, the job may be gone. One that `lingers` waits a
 * moment for a last piece that has nothing left to share, so as to be the last itself.
 */
bool stake_end(struct stake stake, struct sums sums, struct job *job, struct worker *worker,
               bool lingers);
