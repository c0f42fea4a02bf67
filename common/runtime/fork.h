/*
 * ws_fork() and ws_join(). A child goes on the deque of its parent's worker, and the join calls it
 * unless it was stolen. If it was, the joiner runs what the thief has forked since, all of which
 * descends from that child. When there is none of that, the joiner gives up its seat and sleeps.
 *
 * A push and a pop cost a fence each. So while the deque has plenty for every thief, the module's
 * own inline code keeps children on a private list. It calls these functions once the deque runs
 * low, and they push the whole list.
 */
#pragma once

#include <ws/module.h>

void fork_child(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg);
int fork_join(ws_task *task, ws_child *child);

/* Pushes the children on the private list, so that thieves can take them. */
void fork_offer_all(ws_task *task);

/* Does that if the host has room for a thief, and then yields if the host has asked for it. */
void fork_offer_and_yield(ws_task *task);
