/*
 * How the pieces of a loop end without all writing to the job. When a piece splits, it shares a
 * *join node* with the new piece. Whichever of the two ends first leaves its usage and its
 * accumulator in the node, and the other carries both on up to the node above. So each cache line
 * has only two writers, and the job counts the whole tree as one strand.
 */
#pragma once

#include "common/runtime/strand.h"

/* One side of a join node. Zeroed, it stands for a strand that the job itself counts. */
struct join_ref {
    struct join_node *node;
    bool side;
};

/* Puts a new node under `ref`, whose sides are then `ref` and `part`. False: out of memory. */
bool join_ref_split(struct join_ref *ref, struct join_ref *part);

/* Undoes the last split of `ref`, for a part that has not run. False: `part` is not from it. */
bool join_ref_merge(struct join_ref *ref, const struct join_ref *part);

/*
 * Ends one side of a node, for a strand that has left its thread. It takes `accumulator`, which may
 * be NULL. If it returns true, this was the last piece of the tree: the strand then has the usage
 * of all, and must be ended. If it returns false, the job may be gone, and the last piece will free
 * `memory`. That tends to be the thread that allocated it, for which malloc() has a faster path.
 */
bool join_ref_end(struct join_ref ref, struct strand *strand, struct accumulator *accumulator,
                  void *memory);
