/*
 * ws_spawn(). Follow-ups wait in their strand's own queue, and run oldest first. Whenever the
 * worker's deque is empty, half of them go on it as a new strand, for a thief to take.
 *
 * The other half could be stuck behind a callback that is slow, or that waits for them. So while
 * any are queued, the host calls follow_ups_rescue() at intervals.
 */
#pragma once

#include "common/runtime/strand.h"

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size);

/* Runs all of a strand's follow-ups. It is for a strand without a worker. */
void follow_ups_run_all(struct strand *strand);

/* As strand_returned(). Without a worker, it then runs the follow-ups that the callback spawned. */
static inline void callback_returned(struct strand *strand, int value)
{
    strand_returned(strand, value);
    if (!strand->worker && strand->follow_ups.queue.count)
        follow_ups_run_all(strand);
}

/* Moves the follow-ups to the job's queue, if its limit allows, since the strand will be a while.
 */
void follow_ups_queue(struct strand *strand);

/* Makes follow-ups from an earlier turn known to the rescue. Call it after strand_enter(). */
void follow_ups_resume(struct strand *strand);

/*
 * Makes a new strand of the follow-ups of one that has left for the last time. If the job counts
 * the old strand, as `is_counted` says, the new one takes its place. Returns whether the job still
 * counts the old strand. If it does not, the job may be gone.
 */
bool follow_ups_hand_on(struct strand *strand, bool is_counted);

/*
 * Queues the follow-ups of each of the thread's strands that has started none since the last call.
 * It is for another thread, which holds thread->lock. Returns whether it should be called again.
 */
bool follow_ups_rescue(struct host_thread *thread);
