/*
 * ws_spawn() in the pool. Follow-ups wait in their strand's own lane, which costs no atomics, and
 * run oldest first. Whenever the worker's deque is bare, half of them go on it as a strand of their
 * own.
 */
#pragma once

#include "daemon/jobs/strand.h"

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size);

/* Brings the quota up to date with the strand's follow-ups, and fails the job if they are over. */
int follow_ups_report(struct strand *strand);

/* For a strand that won't get to its follow-ups soon: queues them, if the job's limit allows. */
void follow_ups_queue(struct strand *strand);

/* For a strand that is ending. Returns whether it had follow-ups, which are now that strand. */
bool follow_ups_take_over(struct strand *strand);
