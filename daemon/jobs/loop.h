/*
 * A parallel loop in the pool. It starts as one piece that has every unit. A worker runs its piece
 * chunk by chunk, and splits off half for thieves when its deque is bare, so the number of splits
 * follows the number of idle workers and not the size of the loop.
 */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/jobs/pool.h"

struct loop;

/* Admits a job, as job_admit() does. Nothing runs until its task does. */
int loop_new(struct pool *pool, struct account *account, const struct job_spec *spec,
             const void *args, struct job_origin origin, struct loop **out, struct error *error);

/* Frees a loop whose task was never started. */
void loop_discard(struct loop *loop);

/* Has a loop that came by the ring heed its slot's hints, and share its units with the caller. */
void loop_attach_slot(struct loop *loop, struct slot *slot);

/* To be run once. The loop frees itself at its end. */
struct task *loop_task(struct loop *loop);
