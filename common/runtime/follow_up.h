/*
 * ws_spawn() in the pool. Follow-ups wait in their strand's own lane, and
 * run oldest first. Whenever the worker's deque is bare, half of them go on it as a strand of their
 * own.
 *
 * The rest could wait behind a callback that is slow, or that waits for them. So while a lane has
 * follow-ups the monitor comes round, and queues those of a strand that has started none since the
 * last round. A lock on the lane allows that. Only the monitor ever contends for it.
 */
#pragma once

#include "common/runtime/strand.h"

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size);

/* Brings the quota up to date with the strand's follow-ups, and fails the job if they are over. */
int follow_ups_report(struct strand *strand);

/* For a strand that won't get to its follow-ups soon: queues them, if the job's limit allows. */
void follow_ups_queue(struct strand *strand);

/* For a strand that is ending. Returns whether it had follow-ups, which are now that strand. */
bool follow_ups_take_over(struct strand *strand);

/* For a strand that has entered its post with follow-ups from an earlier turn. */
void follow_ups_list(struct strand *strand);

/* For a strand that is leaving its post. From then on its lane is its own again. */
void follow_ups_unlist(struct strand *strand);

/* For the monitor, under the post's lock. Returns whether the post needs another look. */
bool follow_ups_rescue(struct worker_state *state);
