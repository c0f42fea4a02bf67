#include "daemon/monitor/yield_request.h"

#include "daemon/pool/pool.h"

#define PATIENCE_NS (2 * PATROL_NS - PATROL_NS / 4)

/* The CPU time that a thread must have had since it was reminded. */
#define CHANCE_NS (PATROL_NS / 4)

static uint64_t cpu_ns_of(const struct post *post)
{
    clockid_t clock;
    struct timespec time = { 0 };
    if (pthread_getcpuclockid(post->guard.thread, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void poke(struct post *post, uint64_t now)
{
    if (!atomic_exchange_explicit(&post->attention, true, memory_order_relaxed)) {
        post->poked_ns = now;
    } else if (post->reminded_ns <= post->poked_ns && !atomic_load(&post->is_away)) {
        post->reminded_ns = now;
        post->reminded_cpu_ns = cpu_ns_of(post);
    }
    /* This sends its next fork or join down the path that looks at the flag. */
    atomic_store_explicit(&post->worker->stocked, STOCK_LOW, memory_order_relaxed);
}

bool poke_is_unanswered(const struct post *post, uint64_t now)
{
    return atomic_load_explicit(&post->attention, memory_order_relaxed) &&
           post->reminded_ns > post->poked_ns && now - post->poked_ns >= PATIENCE_NS;
}

bool poke_awaits_cpu(struct post *post)
{
    const uint64_t cpu_ns = cpu_ns_of(post);
    if (cpu_ns - post->reminded_cpu_ns >= CHANCE_NS)
        return false;
    /* It cannot have blocked without running. */
    if (cpu_ns != post->runnable_cpu_ns && !guard_is_runnable(&post->guard))
        return false;
    post->runnable_cpu_ns = cpu_ns;
    return true;
}
