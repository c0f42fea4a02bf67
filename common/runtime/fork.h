/*
 * ws_fork() and ws_join() in the pool. A child goes on its parent's deque, and unless it was stolen
 * the join calls it. Otherwise the joiner runs what the thief has forked since, which are
 * descendants of that child; and with none of those, it hands its seat to a spare thread and
 * sleeps.
 *
 * A push and a pop cost a fence each. So while the deque has ample for every thief, the module's
 * own inline code keeps children on a private list. It calls these once the deque runs low, and
 * they offer the whole list.
 */
#pragma once

#include <ws/module.h>

void fork_child(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg);
int fork_join(ws_task *task, ws_child *child);

/* For a callback that is about to block. */
void fork_offer_all(ws_task *task);
