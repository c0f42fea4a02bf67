/*
 * A job from the client's side, between its check and its outcome: the buffers that it keeps from
 * reuse, the slot or else the ticket by which its end will be known, and where its results go.
 */
#pragma once

#include "common/base/lock.h"
#include "libclient/connection/session.h"
#include "libclient/handle/callback.h"
#include "libclient/memory/copy.h"

struct call {
    struct callback *callback; /* NULL if it has none. */
    const struct routine *routine;
    enum rank rank;
    uint64_t indices;
    uint64_t limit_ns; /* When its timeout_ms runs out, or its foreach's; or NO_DEADLINE. */
    void *result;
    size_t result_size;
    struct copy *copies;     /* Of its WS_COPY_OUT ranges. */
    struct session *session; /* Held until it is released. */
    bool may_help;
    bool is_overdue; /* It was given up on while its daemon did not answer, so it may yet run. */
    struct slot *slot;
    struct ticket ticket;
    uint32_t held_count;
    struct allocation *held[WS_MAX_RANGES];
};

/* What is sent to start a call. It borrows from the user's job. */
struct outgoing_job {
    struct call *call;
    struct ticket *ticket; /* NULL if it goes by the ring. */
    const void *args;
    ws_future *const *after;
    size_t after_count;
    uint64_t stream_session; /* As in the purpose. */
    struct job_spec spec;
    ws_range ranges[WS_MAX_RANGES]; /* As a callback in this process sees them. */
};

/* Zeroed, it is a loop or a task. */
struct call_options {
    bool is_foreach;
    /* For a batch: the name of its stream, and the serial of the session that has that. */
    uint64_t stream, stream_session;
    uint64_t flags;    /* Of JOB_FOREACH_FLAGS. */
    uint64_t limit_ns; /* In place of the job's timeout_ms, unless 0. */
};

static inline uint64_t job_limit_ns(const ws_job *job)
{
    return job->timeout_ms > 0 ? deadline_after((uint64_t)job->timeout_ms) : NO_DEADLINE;
}

/* The next five need the client's lock. */

/* For a call whose offer was withdrawn: it is to go by the socket instead. */
void call_give_up_slot(struct outgoing_job *outgoing);

/* Once the job is over: lets go of all but its copies. */
void call_release(struct heap *heap, struct call *call);

/* Writes the result and the copies to the user's memory, the first time. */
void call_deliver(struct heap *heap, struct call *call, const void *result);
void call_destroy(struct heap *heap, struct call *call);

/* For call_bind() and call_release(). */
void call_leave_session(struct call *call);

bool call_has_ended(const struct call *call);

/* Sleeps until the job has ended. Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int call_await(struct call *call, uint64_t deadline_ns, struct error *error);

struct outcome {
    const void *result; /* Until the call is released. */
    uint64_t cpu_ns;
};

/* The status of a job that has ended. Adds `caller_ns` to the pool's time, for the forecast. */
int call_outcome(const struct call *call, uint64_t caller_ns, struct outcome *out,
                 struct error *error);

/* What the whole job should cost, or 0 if that is unknown. */
static inline uint64_t call_expected_ns(const struct call *call, bool at_most)
{
    const struct callback *callback = call->callback;
    if (!callback)
        return 0;
    return forecast_ns(at_most ? &callback->forecast.high : &callback->forecast.low, call->indices);
}

/* How long a thread that will wait for this job had better spin than sleep. */
uint64_t call_spin_ns(const struct call *call, uint64_t now);
