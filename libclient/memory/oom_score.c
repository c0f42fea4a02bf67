#include "libclient/memory/oom_score.h"

#include "common/base/cgroup.h"
#include "common/base/lock.h"
#include "common/base/oom.h"

/* Below this total, the buffers cannot be what fills the memory, so the score is not raised. */
#define LEAST_BYTES (INT64_C(128) << 20)

/*
 * The daemon maps the buffers of all its clients. For a client to score higher than the daemon, its
 * own buffers have to count several times over.
 */
#define WEIGHT 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t buffer_bytes;
static int raised_by;
static uint64_t memory_bytes;

static int wanted_raise(void)
{
    if (buffer_bytes < LEAST_BYTES)
        return 0;
    if (!memory_bytes) {
        const uint64_t limit = cgroup_memory_limit("");
        memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
        memory_bytes = MIN(memory_bytes, limit);
    }
    const double part = WEIGHT * (double)buffer_bytes / (double)memory_bytes;
    return (int)(OOM_MOST_ADJUSTMENT * MIN(part, 1));
}

void oom_score_add_buffers(int64_t bytes)
{
    HOLD_LOCK(&lock);
    buffer_bytes += bytes;
    const int wanted = wanted_raise();
    const int own = wanted == raised_by ? -1 : oom_adjustment() - raised_by;
    if (own >= 0) { /* A program that has lowered its score keeps what it chose. */
        raised_by = MIN(wanted, OOM_MOST_ADJUSTMENT - own);
        oom_adjust(own + raised_by);
    }
}
