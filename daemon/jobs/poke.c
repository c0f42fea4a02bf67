#include "daemon/jobs/poke.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "daemon/jobs/pool.h"

#define PATIENCE_NS (2 * PATROL_NS - PATROL_NS / 4)

/* The CPU time that a thread must have had since it was reminded. */
#define CHANCE_NS (PATROL_NS / 4)

static uint64_t cpu_ns_of(const struct post *post)
{
    clockid_t clock;
    struct timespec time = { 0 };
    if (pthread_getcpuclockid(post->thread, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* The state follows the thread's name, which has at most 15 bytes of any kind. */
static bool is_runnable(const struct post *post)
{
    char path[48], text[48] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", post->tid);
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strncmp(name_end, ") R", 3) == 0;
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
    if (cpu_ns != post->runnable_cpu_ns && !is_runnable(post))
        return false;
    post->runnable_cpu_ns = cpu_ns;
    return true;
}
