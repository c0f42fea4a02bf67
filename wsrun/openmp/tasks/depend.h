/*
 * The order that `depend` clauses put on the children of one task. Only that task's member uses the
 * table. `mutexinoutset` and `inoutset` are taken as `inout`, which orders more than they ask for.
 */
#pragma once

#include "common/base/list.h"

struct depend_node;

/* Zeroed, it is empty. */
struct depend_table {
    void *tree; /* For tsearch(). */
    struct depend_entry *entries;
    size_t count, pruned_count;
    struct depend_node *all_memory; /* The last child that depends on omp_all_memory. */
};

/*
 * Orders a new child after its earlier siblings. `depend` is the array that the compiler has made.
 * The node has one blocker more than that calls for, which the caller must release.
 */
struct depend_node *depend_add(struct depend_table *table, void *const *depend, void *task);

/* Takes away a blocker, and returns whether that was the last. */
bool depend_release(struct depend_node *node);

/* Records that the node's task has completed, and reports each task that can now run. */
void depend_finish(struct depend_node *node, void (*on_ready)(void *task, void *context),
                   void *context);

/* Empties the table. The children that it has ordered stay ordered. */
void depend_clear(struct depend_table *table);
