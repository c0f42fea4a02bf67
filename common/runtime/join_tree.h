/*
 * How the pieces of a loop end without all writing to the job. A piece that splits shares a
 * *subtotal* with its part. Whichever ends first leaves its sums there, and the other carries both
 * on up. So the subtotals form a tree, each line has two writers, and the job counts the whole tree
 * as one strand.
 */
#pragma once

#include "daemon/jobs/job.h"

/* What a strand has done that its job has not been told of. */
struct usage {
    uint64_t ns, done;
    struct accumulator *segment; /* Only once it has ended. */
};

/* One side of a subtotal. Zeroed, it stands for a strand that the job itself counts. */
struct join_ref {
    struct join_node *node;
    bool side;
};

/* Tells the job of the time and the indices. The second waits until they are worth the writes. */
void usage_charge(struct usage *usage, struct job *job);
void usage_charge_if_due(struct usage *usage, struct job *job);

/* Makes two stakes of one. False: out of memory. */
bool join_ref_split(struct join_ref *join, struct join_ref *part);

/* Undoes the last split, for a part that has not run. False: `part` is not from that. */
bool join_ref_merge(struct join_ref *join, const struct join_ref *part);

/*
 * Ends a stake, on a worker that has left its post. Returns whether it was the tree's last, which
 * leaves the job's strand to be ended. If not, the job may be gone. One that `lingers` waits a
 * moment for a last piece that has nothing left to share, so as to be the last itself.
 */
bool join_ref_end(struct join_ref join, struct usage usage, struct job *job, struct worker *worker,
                  bool lingers);
