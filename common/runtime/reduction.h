/*
 * Putting a reduction's result together in index order. Each run of adjacent chunks has its own
 * accumulator. The job keeps those that are finished, and combines them as they meet.
 *
 * `job` is always an owner. All of these may run the module's .init or .combine.
 */
#pragma once

#include "common/runtime/job.h"

/* Sets zeroed bytes to the reduction's neutral value. */
void reduction_init_bytes(const struct job *job, void *bytes);

/* Returns a new accumulator for the units [first, end); or fails the job and returns NULL. */
struct accumulator *reduction_new_accumulator(struct job *job, uint64_t first, uint64_t end);

/* Gives the job an accumulator, which is combined with its neighbours where that is allowed. */
void reduction_deposit(struct job *job, struct accumulator *accumulator);

/* Takes two accumulators and returns one. It needs no lock if they can be combined. */
struct accumulator *reduction_merge(struct job *job, struct accumulator *one,
                                    struct accumulator *other);

/* Combines what the job has been given into job->result, once all of its callbacks have ended. */
void reduction_finish(struct job *job);
