/*
 * What every kind of job has: its admission, which is the one validator behind the ring and the
 * socket; what it holds while it runs; and its outcome.
 */
#pragma once

#include "daemon/jobs/account.h"

struct job_outcome {
    int status;
    uint64_t cpu_ns;
    const struct error *error; /* If the status is not 0. */
};

/* Whom to tell of a job's end. `ended` is called once, on a worker. */
struct job_origin {
    void (*ended)(void *context, const struct job_outcome *outcome);
    void *context;
};

struct job {
    struct account *account;
    struct job_origin origin;
    const ws_entry *entry;
    ws_task task;
    /* By any worker; relaxed, since whatever finds the job's end orders them before job_end(). */
    _Atomic int value;      /* The first that a callback returned other than 0. */
    _Atomic bool cut_short; /* Because the account was closed. */
    _Atomic uint64_t cpu_ns;

    void *args;
    ws_range ranges[WS_MAX_RANGES];
    struct buffer *buffers[WS_MAX_RANGES];
};

/*
 * Checks `spec`, which must be the daemon's own copy, and takes hold of what it names. Copies
 * spec->args_size bytes from `args`. On failure there is nothing to undo.
 */
int job_admit(struct job *job, struct account *account, const struct job_spec *spec,
              const void *args, struct job_origin origin, struct error *error);

/* Undoes job_admit() for a job that never started. Its origin is not told. */
void job_discard(struct job *job);

/* Tells the origin, and lets go of everything. No callback of the job may be running. */
void job_end(struct job *job);

void job_fail(struct job *job, int value);

/* Whether to start another callback. Ask only if there is one to start. */
bool job_goes_on(struct job *job);
