/*
 * ws_spawn(). A strand's follow-ups wait in its own spawn queue, and run oldest first. If the
 * worker's deque is empty when one is spawned or started, up to half of them go on the deque as a
 * new strand, for a thief to take. The job's queue is another thing: it holds whole strands, and
 * any worker takes from it.
 *
 * The rest could be stuck behind a callback that is slow, or that waits for them. So while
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

/*
 * Moves the follow-ups to the job's queue as a new strand, if max_workers allows. It is for a
 * strand that will not get to them soon.
 */
void follow_ups_move_to_job(struct strand *strand);

/*
 * Has the rescue look after follow-ups that a strand still has from before it yielded. Call it
 * after strand_enter().
 */
void follow_ups_enable_rescue(struct strand *strand);

/*
 * Makes a new strand of the follow-ups that a finished strand still has. `is_counted` says whether
 * the finished strand is one of job->strands.
 *
 * Returns true if the caller must still end the finished strand. That is so if it is counted and no
 * new strand has taken its place in the count. After false, the job may be gone.
 */
bool follow_ups_hand_on(struct strand *strand, bool is_counted);

/*
 * Looks at each strand on the thread that has follow-ups. If one has started none since the last
 * call, its follow-ups move to the job's queue, unless the job has failed or is at max_workers. The
 * caller is another thread, and holds thread->lock. Returns whether any follow-ups are left, so
 * that it should be called again.
 */
bool follow_ups_rescue(struct host_thread *thread);
