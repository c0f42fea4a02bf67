/*
 * A worker that waits inside a job: in a join, in a blocking region, or for its flow's next turn.
 * A spare thread has its seat meanwhile, if the client's limit on threads allows.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/* Begins or ends a wait in a join or a blocking region. Waits nest. It is host.set_blocked. */
void wait_set_blocked(struct host_thread *thread, bool is_blocked);

/*
 * Pauses the worker: gives up its seat, and sleeps until its flow's next turn. Returns false at
 * once if there is no thread to take the seat.
 */
bool wait_for_turn(struct worker_state *state);

/*
 * Whether this worker should pause in favour of a paused thread of the same flow. Now and then it
 * says so to one of the flow's workers. The paused thread would otherwise wait until the others ran
 * out of forks, and they may go on until it has ended.
 */
bool wait_claim_swap(struct worker_state *state, uint64_t now);
