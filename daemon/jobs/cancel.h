/*
 * Stopping jobs early. A cancelled job starts no more callbacks, and the monitor deals with those
 * that are running and outlast the grace period.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

/* Has the job stop with `status`, unless it has failed or ended. The second needs the lock. */
void cancel_job(struct pool_job *job, int status);
void cancel_job_locked(struct pool_job *job, int status);

/* Cancels the job that the client has given this name. */
int cancel_named(struct account *account, uint64_t name, struct error *error);

/* Cancels the account's job with this number, or all of its jobs given 0. Returns how many. */
uint64_t cancel_numbered(struct account *account, uint64_t number);

/* Closes the account, so that all of its jobs stop. */
void cancel_account(struct pool *pool, struct account *account);
