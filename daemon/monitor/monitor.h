/*
 * A worker inside a callback cannot look after its own share, so the control thread makes rounds.
 * In each round it charges the running jobs, asks their workers to check their share at the next
 * fork, and evicts a worker that does not while another flow has no seat. It also queues follow-ups
 * that are stuck behind a callback, and contains callbacks that crash or will not stop.
 *
 * It makes rounds only while the pool is shared and awake, or while something needs its care.
 */
#pragma once

#include "daemon/monitor/faulted_jobs.h"
#include "daemon/monitor/yield_request.h"

/* What the monitor keeps about one worker from round to round. */
struct inspection {
    uint64_t entered_ns; /* When the worker entered the job that this is about. */
    struct yield_request request;
    struct fault_state fault;
};

struct monitor {
    struct workers *workers;
    struct faulted_jobs faulted;
    struct flow_cursor cursor;
    struct inspection inspections[SCHEDULER_MAX_WORKERS]; /* Large, but untouched until used. */
};

/* Makes a round. Call it when the pool's monitor_ticker is readable. */
void monitor_round(struct monitor *monitor);
