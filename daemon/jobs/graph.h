/*
 * Jobs that wait for something other than a worker. A job is *deferred* until those that it comes
 * after have ended, and a foreach's stream until its client has sent every batch. A deferred job
 * has no thread and is in no queue. Whatever wakes it queues its start, so no chain is followed by
 * recursion.
 */
#pragma once

#include "daemon/jobs/job.h"

/* Whether to run or queue the job's start now. If not, that is taken care of. */
bool graph_launch(struct job *job);

/* Has the job stop with `status`, unless it has failed or ended. */
void graph_cancel(struct job *job, int status);

/* An operator's cancel: of the account's job with this number, or of all given 0. Counts them. */
uint64_t graph_cancel_numbered(struct account *account, uint64_t number);

/* Wakes all the deferred jobs of an account that has been closed. */
void graph_close(struct account *account);

/* The client's requests about a job that it has named. */
int graph_cancel_named(struct account *account, uint64_t name, struct error *error);
int graph_finish_stream(struct account *account, uint64_t name, struct error *error);
void graph_forget(struct account *account, uint64_t name);
int graph_progress(struct account *account, uint64_t name, uint64_t *done, struct error *error);

/* Whether the account has an open stream that is not late. */
bool graph_has_open_stream(struct account *account);

/*
 * For a daemon that is leaving, to call now and then: ends the streams that have had no batch for a
 * while. If the client `may_resume` elsewhere, a stream that allows it is suspended: it ends well,
 * with its result so far. The others fail with -ECONNRESET.
 */
void graph_end_quiet_streams(struct account *account, bool may_resume, uint64_t now);

/* A piece of the outcome of a job that ended on an earlier connection. */
struct restoration {
    uint64_t name;
    struct job_outcome outcome; /* Its status and error. */
    uint64_t result_size, offset;
    ws_range bytes;
};

int graph_restore(struct account *account, const struct restoration *piece, struct error *error);

/* Copies up to *size bytes of what a batch spilled, and sets *size to how many. */
int graph_read_spill(struct account *account, uint64_t name, uint64_t offset, void *out,
                     size_t *size, struct error *error);

/* For job.c. The first needs the account's lock, and the last undoes it even if it failed. */
int graph_add(struct job *job, const struct job_request *request, struct error *error);
bool graph_record_outcome(struct job *job, const struct job_outcome *outcome,
                          struct accumulator *result);
void graph_remove(struct job *job);

/* For a job in the ring that was refused, so that those which come after it fail too. */
void graph_record_refusal(struct account *account, uint64_t name,
                          const struct job_outcome *outcome);
