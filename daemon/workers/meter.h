/*
 * Charging a worker's time to its job, its client, its seat and the shares. The control thread
 * reads a worker's meter as well as the worker does, so a callback that never returns still pays.
 */
#pragma once

#include "daemon/jobs/pool_job.h"

/* Any thread that keeps the worker in its job may use its meter. */
struct meter {
    _Atomic uint64_t until_ns; /* The time up to which it has been read. */
    _Atomic uint32_t seat;     /* Written by the worker. Only for reports, so relaxed. */
    _Atomic bool is_waiting;   /* Written by the worker. Time in a wait is not charged. */
};

/*
 * Returns the time since the last reading, which the caller must charge. It also feeds the trace.
 */
uint64_t meter_read(struct meter *meter, struct pool_job *job, uint64_t now);

/* Charges time that was read from a meter to a struct pool_job. It is host.charge. */
void meter_charge_time(void *context, uint64_t ns);

static inline void meter_charge(struct meter *meter, struct pool_job *job, uint64_t now)
{
    const uint64_t ns = meter_read(meter, job, now);
    if (ns)
        meter_charge_time(job, ns);
}
