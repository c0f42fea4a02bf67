/*
 * A foreach is one deferred job, the *stream*, and an ordinary job for each batch of items. The
 * stream is *open* for batches until the client finishes it, or it fails.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

/* These two are for a job that is being admitted, and need the account's lock. */

/* Makes the job a batch of the open stream of that name. */
int streams_add_batch(struct pool_job *job, uint64_t name, struct error *error);

/* Starts a stream with the result of the suspended one that it comes after. */
void streams_resume(struct pool_job *stream);

/* Closes the stream of that name, which then ends after its last batch. */
int streams_finish(struct account *account, uint64_t name, struct error *error);

/* Whether the account has an open stream that was admitted before the daemon began to drain. */
bool streams_have_early(struct account *account);

/*
 * Ends the streams that have had no batch for a while. A draining daemon calls it now and then. If
 * the client `may_resume` on the next daemon, a stream that allows it is suspended: it ends well,
 * with its result so far. The others fail with -ECONNRESET.
 */
void streams_end_quiet(struct account *account, bool may_resume, uint64_t now);
