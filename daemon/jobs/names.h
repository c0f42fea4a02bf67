/*
 * Jobs that the client has named. The daemon keeps each one's outcome in a record, from which later
 * jobs get their inputs and the client gets answers. job_record.h says how names are reused.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

/* names_find() and names_add() need the account's lock. The other functions take it. */

/*
 * Borrows the record of a name. A client with a ring may name a job that no worker has taken yet.
 * So for such a client, an unknown name gets a record that stays empty until the job is admitted.
 */
int names_find(struct account *account, uint64_t name, struct job_record **out,
               struct error *error);

/* Gives a job that is being admitted its name. */
int names_add(struct pool_job *job, uint64_t name, struct error *error);

/* Moves a named job's outcome to its record, and starts the jobs that were waiting only for it. */
void names_record_outcome(struct pool_job *job, const struct job_outcome *outcome);

/* Records that a job from the ring was refused, so that the jobs that depend on it fail too. */
void names_record_refusal(struct account *account, uint64_t name,
                          const struct job_outcome *outcome);

/* Releases the job's own record, and those of the jobs that it depended on. */
void names_release(struct pool_job *job);

void names_forget(struct account *account, uint64_t name);
int names_progress(struct account *account, uint64_t name, uint64_t *done, struct error *error);

/*
 * Copies up to *size bytes of the output that a batch spilled, and sets *size to how many. Reading
 * the last byte frees the spill.
 */
int names_read_spill(struct account *account, uint64_t name, uint64_t offset, void *out,
                     size_t *size, struct error *error);

/*
 * Restores the outcome of a job that ended on an earlier connection. A large result comes in parts,
 * in order: outcome->result is the part at `offset` of `result_size` bytes.
 */
int names_restore(struct account *account, uint64_t name, const struct job_outcome *outcome,
                  uint64_t result_size, uint64_t offset, struct error *error);
