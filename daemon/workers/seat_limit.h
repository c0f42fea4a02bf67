/*
 * A client's own limit on the seats that all of its jobs use at once, which WSD_MAX_WORKERS sets.
 * Workers take no work from its flows while it is at the limit. A thief cannot know whose task it
 * steals, so it may find itself over the limit, and then it waits away from its seat.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/* All of these do nothing for a client without a limit. */

/* Counts a seat against the limit if there is room, and returns whether there was. */
bool seat_limit_reserve(struct account *account);
void seat_limit_unreserve(struct pool *pool, struct account *account);

/* The functions that take a worker's state are for one that is in a job. */

/* Makes a seat that was reserved the worker's. */
void seat_limit_adopt(struct worker_state *state);

/* Counts the worker against the limit if there is room, and returns whether it may go on. */
bool seat_limit_try(struct worker_state *state);

/* Sleeps until there may be room, or the job has failed. */
void seat_limit_await(struct worker_state *state);

/* Counts the worker even past the limit. It is for a thread that may hold a lock. */
void seat_limit_take(struct worker_state *state);

/* Stops counting the worker, if it is counted. */
void seat_limit_release(struct worker_state *state);

/*
 * Whether a job of this flow that is running on `seat` should make way for its own client's other
 * work. Under a limit that includes the client's other flows, since they cannot get a seat
 * meanwhile.
 */
bool seat_limit_has_other_work(const struct pool *pool, const struct flow *flow, uint32_t seat);
