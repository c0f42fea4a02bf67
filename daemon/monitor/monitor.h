/*
 * A worker inside a callback cannot look after its own share, so the control thread makes rounds.
 * In each round it charges the running jobs, and asks their workers to check their share at the
 * next fork or join. If a worker ignores that request, and a paused thread or a flow without a seat
 * should run instead, the worker is evicted. The monitor also rescues follow-ups that are stuck
 * behind a callback, and stops the jobs of callbacks that crash or will not end.
 *
 * It makes rounds only while several flows are watched and the pool is awake, or while something
 * else needs its care.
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
