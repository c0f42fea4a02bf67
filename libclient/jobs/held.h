/*
 * The life of a job that the library holds (handle/held_job.h): it waits for its predecessors, runs
 * on borrowed seats or goes to the relay, and settles its future. A job whose input has failed, or
 * that has no callback, ends without a seat. All of these functions need the client's lock.
 */
#pragma once

#include "libclient/handle/future.h"

/* Gives the future a held job, which has not begun. It copies what `outgoing` borrows. */
int held_job_new(ws_future *future, const struct outgoing_job *outgoing, struct error *error);

/* Lets the job start once its predecessors have ended. `outgoing` is as for held_job_new(). */
void held_job_begin(ws_future *future, const struct outgoing_job *outgoing);

/* Frees the future's held job, which has not begun, has ended or has been sent. Accepts none. */
void held_job_free(ws_future *future);

/* Gives the job a new state, and puts it at the back of one of its client's lists. */
void held_job_move(struct held_job *held, enum held_state state, struct list *list);

/* Stops the job with that status, unless it has failed already. Its future may settle at once. */
void held_job_cancel(ws_future *future, int status);

/* Lets a stream end after the batches that it has. */
void held_stream_finish(ws_future *future);

/*
 * Sleeps until a future settles that has waiters, and drops the lock meanwhile. Returns 0,
 * -ETIMEDOUT or -EINTR.
 */
int held_jobs_await(ws_client *client, uint64_t deadline_ns);

/* Cancels every held job, and waits for their ends. It drops the lock meanwhile. */
void held_jobs_cancel_all(ws_client *client);

/* Has the relay look at its timers and lists. */
void held_jobs_wake_relay(struct held_jobs *held);

/* Has the relay settle a future of the daemon's as soon as its job has ended. */
void held_jobs_watch(ws_future *future);
