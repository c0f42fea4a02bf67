#include "daemon/monitor/yield_request.h"

/* How long a worker has to answer. */
#define ANSWER_NS (2 * MONITOR_NS - MONITOR_NS / 4)

/* A thread has had its chance to answer once it has had this much CPU time since the reminder. */
#define CHANCE_NS (MONITOR_NS / 4)

static uint64_t cpu_ns_of(const struct worker_state *state)
{
    clockid_t clock;
    return pthread_getcpuclockid(state->guard.thread, &clock) == 0 ? clock_ns(clock) : 0;
}

void yield_request_make(struct yield_request *request, struct worker_state *state, uint64_t now)
{
    if (!atomic_exchange_explicit(&state->thread.is_yield_requested, true, memory_order_relaxed)) {
        request->requested_ns = now;
    } else if (request->reminded_ns <= request->requested_ns &&
               !atomic_load(&state->meter.is_waiting)) {
        request->reminded_ns = now;
        request->reminded_cpu_ns = cpu_ns_of(state);
    }
    /* A low fill sends the worker's next fork or join to the runtime, which reads the request. */
    atomic_store_explicit(&state->worker->fill, FILL_LOW, memory_order_relaxed);
}

bool yield_request_is_unanswered(const struct yield_request *request,
                                 const struct worker_state *state, uint64_t now)
{
    return atomic_load_explicit(&state->thread.is_yield_requested, memory_order_relaxed) &&
           request->reminded_ns > request->requested_ns && now - request->requested_ns >= ANSWER_NS;
}

bool yield_request_awaits_cpu(struct yield_request *request, const struct worker_state *state)
{
    const uint64_t cpu_ns = cpu_ns_of(state);
    if (cpu_ns - request->reminded_cpu_ns >= CHANCE_NS)
        return false;
    /* A thread that was runnable, and has not run since, cannot have blocked. */
    if (cpu_ns != request->runnable_cpu_ns && !guard_is_runnable(&state->guard))
        return false;
    request->runnable_cpu_ns = cpu_ns;
    return true;
}
