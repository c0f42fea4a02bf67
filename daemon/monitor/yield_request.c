#include "daemon/monitor/yield_request.h"

#include "daemon/pool/pool.h"

#define PATIENCE_NS (2 * MONITOR_NS - MONITOR_NS / 4)

/* The CPU time that a thread must have had since it was reminded. */
#define CHANCE_NS (MONITOR_NS / 4)

static uint64_t cpu_ns_of(const struct worker_state *state)
{
    clockid_t clock;
    struct timespec time = { 0 };
    if (pthread_getcpuclockid(state->guard.thread, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void request_yield(struct worker_state *state, uint64_t now)
{
    if (!atomic_exchange_explicit(&state->is_yield_requested, true, memory_order_relaxed)) {
        state->requested_ns = now;
    } else if (state->reminded_ns <= state->requested_ns && !atomic_load(&state->is_waiting)) {
        state->reminded_ns = now;
        state->reminded_cpu_ns = cpu_ns_of(state);
    }
    /* This sends its next fork or join down the path that looks at the flag. */
    atomic_store_explicit(&state->worker->fill, FILL_LOW, memory_order_relaxed);
}

bool yield_request_is_unanswered(const struct worker_state *state, uint64_t now)
{
    return atomic_load_explicit(&state->is_yield_requested, memory_order_relaxed) &&
           state->reminded_ns > state->requested_ns && now - state->requested_ns >= PATIENCE_NS;
}

bool yield_request_awaits_cpu(struct worker_state *state)
{
    const uint64_t cpu_ns = cpu_ns_of(state);
    if (cpu_ns - state->reminded_cpu_ns >= CHANCE_NS)
        return false;
    /* It cannot have blocked without running. */
    if (cpu_ns != state->runnable_cpu_ns && !guard_is_runnable(&state->guard))
        return false;
    state->runnable_cpu_ns = cpu_ns;
    return true;
}
