/*
 * A job from the client's side, between its check and its outcome: the buffers that it keeps from
 * reuse, and the slot or else the ticket by which its end will be known.
 */
#pragma once

#include "libclient/handle.h"

struct call {
    struct callback *callback;
    uint64_t indices;
    struct slot *slot;
    struct ticket ticket;
    uint32_t held_count;
    struct allocation *held[WS_MAX_RANGES];
};

/* What is sent to start a call. */
struct order {
    struct call *call;
    struct job_spec spec;
    const void *args; /* Still the user's. */
};

/* These need the client's lock. A call gets a slot if one is free and its arguments fit. */
int call_prepare(ws_client *client, const ws_job *job, struct call *call, struct order *order,
                 struct error *error);
void call_release(ws_client *client, struct call *call);

bool call_has_ended(const struct call *call);

/* Sleeps until the job has ended. Returns 0, -ETIMEDOUT, -EINTR or -ECONNRESET. */
int call_await(ws_client *client, struct call *call, uint64_t deadline_ns, struct error *error);

/* The result of a job that has ended. Adds `caller_ns` to the pool's time, for the forecast. */
int call_outcome(const struct call *call, uint64_t caller_ns, struct error *error);

/* How long a thread that will wait for this job had better spin than sleep. */
uint64_t call_spin_ns(const ws_client *client, const struct call *call, uint64_t now);
