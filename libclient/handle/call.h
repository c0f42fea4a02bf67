/*
 * A call is one job as the library sees it, from its checks to its outcome. It holds the job's
 * buffers so that they are not reused, has the slot or the ticket that will report the job's end,
 * and knows where the results go.
 */
#pragma once

#include "common/base/lock.h"
#include "libclient/connection/session.h"
#include "libclient/handle/callback.h"
#include "libclient/memory/copy.h"

struct call {
    struct callback *callback; /* NULL if the job has no callback. */
    const struct routine *routine;
    enum rank rank;
    uint64_t indices;
    /* When the job's timeout_ms runs out, or NO_DEADLINE. A batch has the limit of its foreach. */
    uint64_t limit_ns;
    void *result;
    size_t result_size;
    struct copy *copies;         /* The copies of the job's WS_COPY_OUT ranges. */
    struct session *session;     /* A reference, held until the call is released. */
    struct known_module *module; /* The module that counts the call among its users, or NULL. */
    bool may_help;
    bool is_local; /* Whether the job runs in this process. Such a call has no session. */
    /* Whether the job timed out while the daemon did not answer, so that it may still run. */
    bool is_overdue;
    struct slot *slot;
    struct ticket ticket;
    uint32_t held_count;
    struct allocation *held[WS_MAX_RANGES];
};

/* What is sent to the daemon to start a call. It borrows from the user's ws_job. */
struct outgoing_job {
    struct call *call;
    struct ticket *ticket; /* NULL if the job goes through the ring, or is held. */
    bool is_held;          /* Whether the library holds the job. See held_job.h. */
    const void *args;
    ws_future *const *after;
    size_t after_count;
    uint64_t stream_session; /* As in struct call_options. */
    struct job_spec spec;
    ws_range ranges[WS_MAX_RANGES]; /* The ranges at their addresses in this process. */
};

/* What the library adds to a user's ws_job. All fields are zero for a plain loop or task. */
struct call_options {
    bool is_foreach;
    /* For a batch: the name of its stream, and the serial of the session that it is open in. */
    uint64_t stream, stream_session;
    uint64_t flags;    /* Any of JOB_FOREACH_FLAGS. */
    uint64_t limit_ns; /* A deadline that replaces the job's timeout_ms, or 0. */
};

static inline uint64_t job_limit_ns(const ws_job *job)
{
    return job->timeout_ms > 0 ? deadline_after((uint64_t)job->timeout_ms) : NO_DEADLINE;
}

/* The next five functions need the client's lock. */

/* Returns the slot of a call whose offer was withdrawn, so that the job goes over the socket. */
void call_give_up_slot(struct outgoing_job *outgoing);

/* Releases the buffers and the session of a call whose job is over. The call keeps its copies. */
void call_release(struct heap *heap, struct call *call);

/* Writes the result and the copies to the user's memory. Doing so again has no effect. */
void call_deliver(struct heap *heap, struct call *call, const void *result);
/* Releases all that the call holds, and drops its copies without writing them back. */
void call_destroy(struct heap *heap, struct call *call);

/* Gives up the call's slot, its ticket and its reference to the session, if it has a session. */
void call_leave_session(struct call *call);

bool call_has_ended(const struct call *call);

/* Sleeps until the job has ended. Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int call_await(struct call *call, uint64_t deadline_ns, struct error *error);

struct outcome {
    const void *result; /* Valid until the call is released. */
    uint64_t cpu_ns;
};

/*
 * Returns the status of a job that has ended, and fills `out` if that is 0. A job in a slot also
 * updates its callback's forecast, with the pool's time plus `caller_ns`.
 */
int call_outcome(const struct call *call, uint64_t caller_ns, struct outcome *out,
                 struct error *error);

/* Returns the job's forecast cost, or 0 if that is unknown. `at_most` picks the high bound. */
static inline uint64_t call_expected_ns(const struct call *call, bool at_most)
{
    return forecast_job_ns(call->callback ? &call->callback->forecast : NULL, call->indices,
                           at_most);
}

/* Returns how long a thread that waits for this job should spin before it sleeps. */
uint64_t call_spin_ns(const struct call *call, uint64_t now);
