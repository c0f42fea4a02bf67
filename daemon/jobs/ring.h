/* The daemon's end of a client's submission rings. Any number of workers may read one at once. */
#pragma once

#include "daemon/pool/pool.h"

/*
 * Takes the next entry of the flow's ring, and returns its job's start. It returns NULL if there is
 * no entry, if another worker was first, or if the job was withdrawn, refused or deferred.
 */
struct task *ring_take(struct pool *pool, struct flow *flow);

/* Moves the jobs in the account's rings to its queues, for an account that no worker serves. */
void ring_admit_backlog(struct pool *pool, struct account *account);
