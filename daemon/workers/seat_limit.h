/*
 * The limits on how many seats a client, and all of one user's clients, have at once. A frozen
 * client may have none. Workers take no work from a flow that is at a limit, and its running jobs
 * offer none to thieves. A thief cannot know whose task it steals, so it may still find itself over
 * a limit, and then it puts the task in its flow's queue.
 *
 * Limits change while jobs run. Counting costs writes to shared lines, so a worker is *counted*
 * only while a limit applies, or while it lends its seat. One that was running when a limit came is
 * counted, or gives up its seat, at its next slice or fork.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/* Counts a seat if every limit has room, and returns whether they had. */
bool seat_limit_reserve(struct pool *pool, struct account *account);
void seat_limit_unreserve(struct pool *pool, struct account *account);

/*
 * Whether the worker may work on the job. It counts the worker if that is due. Only the worker
 * may call this, or whoever hands it a seat while it is paused.
 */
bool seat_limit_try(struct worker_state *state, const struct pool_job *job);

/* The remaining functions that take a worker's state are for one that is in a job. */

/* Counts the worker even past a limit. It is for a thread that may hold a lock. */
void seat_limit_take(struct worker_state *state);

/* Stops counting the worker, if it is counted. */
void seat_limit_release(struct worker_state *state);

/* Whether the account is frozen, or has more seats counted than one of its limits allows. */
bool seat_limit_is_exceeded(const struct account *account);

/* Whether a worker that is running has yet to take notice of a limit. */
static inline bool seat_limit_is_unheeded(const struct worker_state *state)
{
    return atomic_load(&state->job->account->is_limited) &&
           (!atomic_load(&state->is_counted) || pool_job_is_held(state->job) ||
            seat_limit_is_exceeded(state->job->account));
}

/* Has the monitor ask the workers to take notice of a limit, if this one has yet to. */
static inline void seat_limit_alert_monitor(const struct worker_state *state)
{
    if (seat_limit_is_unheeded(state))
        ticker_keep_running(&state->pool->monitor_ticker);
}

/*
 * Whether a job of this flow that is running on `seat` should make way for its own client's other
 * work. Under a limit that includes the client's other flows, since they cannot get a seat
 * meanwhile.
 */
bool seat_limit_has_other_work(const struct pool *pool, const struct flow *flow, uint32_t seat);
