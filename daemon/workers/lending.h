/*
 * Lending a seat to a client. A loan is a job whose worker, the *lender*, sleeps while a thread of
 * the client runs in its place. So it is metered, listed and traced like any other job.
 * docs/loans.md numbers the steps.
 */
#pragma once

#include "daemon/workers/worker_state.h"

/*
 * Grants the worker's seat to a flow that wants it (G1 and G2), and returns the task that lends it.
 * Returns NULL if another worker has answered the request.
 */
struct task *lending_take(struct pool *pool, struct flow *flow, uint32_t seat);

/*
 * Does the monitor's part for a lender, whose lock the caller holds. It recalls the loan if that is
 * due (T1), and returns whether the client is late in returning it (T2).
 */
bool lending_inspect(struct worker_state *state, struct flow_cursor *cursor, uint64_t now);

/* Has the lender of an overdue loan stop waiting. The seat's word stays as the client left it. */
void lending_write_off(struct worker_state *state);
