/*
 * How a job enters the pool. Jobs from the ring and from the socket pass the same checks here, and
 * get hold of all that they name: their callback, their buffers, their inputs and their stream.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

struct job_request {
    /*
     * The slot that it came in, or NULL. A job in a slot is small, and is not charged to the quota.
     */
    struct slot *slot;
    uint32_t helping, expected_ns; /* Copies of the slot's fields. */
    const struct routine *routine; /* Set only for a loan, which is not charged either. */
    const struct job_spec *spec;   /* This must be the daemon's own copy. */
    const void *args;
    const uint64_t *after; /* The names of the jobs that it comes after. */
    size_t after_count;
    uint64_t ready_ns; /* When the client says that it asked, or 0 for now. It may be lying. */
    struct job_reply reply;
};

/* Checks a request, and makes a job of it. Follow with job_launch() or job_discard(). */
int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct pool_job **out, struct error *error);

/* Returns true if the caller is to run or queue the job's start. Otherwise the job is deferred. */
bool job_launch(struct pool_job *job);
