#include "daemon/monitor/reclaim.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>

#include "common/base/text.h"

#define INTERVAL_NS SECOND

/*
 * A large heap takes long to trim. So a busy pool is not trimmed again for this many times as long
 * as the last trim took.
 */
#define PAUSES_PER_TRIM 20

/* How much the daemon may grow before it is trimmed, and before it is taken to have leaks. */
#define TRIM_BYTES         (3 << 20)
#define LEAKED_BYTES       (48 << 20)
#define LEAKED_DESCRIPTORS 256

/*
 * Returns the size of the daemon's resident memory that is not shared. /proc/self/statm begins with
 * the numbers of pages that are mapped, resident, and both resident and shared.
 */
static uint64_t measure_private_bytes(void)
{
    char text[128] = "";
    uint64_t pages[3] = { 0 };
    CLEANUP(closep) const int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    const char *rest = read(fd, text, sizeof text - 1) > 0 ? text : NULL;
    for (size_t i = 0; rest && i < COUNT_OF(pages); i++)
        rest = text_read_number(rest + (i > 0), &pages[i]);
    return (pages[1] - MIN(pages[1], pages[2])) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static struct footprint measure(void)
{
    struct footprint footprint = { .private_bytes = measure_private_bytes() };
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        footprint.descriptors++;
    if (folder)
        closedir(folder);
    return footprint;
}

static bool has_grown(const struct reclaim *reclaim)
{
    return measure_private_bytes() > reclaim->at_start.private_bytes + TRIM_BYTES;
}

static void check_size(struct timer *timer)
{
    struct reclaim *reclaim = CONTAINER_OF(timer, struct reclaim, timer);
    const uint64_t start = now_ns();
    atomic_store(&reclaim->workers->pool->has_worked, false);
    const bool is_busy = !pool_status_is_asleep(reclaim->workers->pool->status);
    if ((!is_busy || start >= reclaim->may_trim_ns) && has_grown(reclaim)) {
        workers_trim_stacks(reclaim->workers);
        malloc_trim(0);
        reclaim->may_trim_ns = start + (now_ns() - start) * PAUSES_PER_TRIM;
    }
    reclaim->has_checked = true;
    if (is_busy)
        reclaim_schedule(reclaim);
}

/*
 * Turns off malloc's fast bins. free() never merges the blocks in those, so they keep a heap from
 * shrinking, and malloc_trim() shrinks only the main heap.
 */
void reclaim_tune_malloc(void)
{
    mallopt(M_MXFAST, 0);
}

void reclaim_init(struct reclaim *reclaim, struct workers *workers, struct timers *timers)
{
    *reclaim = (struct reclaim){
        .workers = workers, .timers = timers, .timer.expire = check_size, .at_start = measure()
    };
}

void reclaim_schedule(struct reclaim *reclaim)
{
    if (!reclaim->timers || reclaim->timer.place)
        return;
    reclaim->timer.deadline_ns = now_ns() + INTERVAL_NS;
    timers_add(reclaim->timers, &reclaim->timer);
}

void reclaim_if_grown(struct reclaim *reclaim)
{
    reclaim->has_checked = !has_grown(reclaim);
    if (!reclaim->has_checked)
        reclaim_schedule(reclaim);
}

bool reclaim_finds_leaks(const struct reclaim *reclaim)
{
    const struct footprint now = measure();
    return now.private_bytes > reclaim->at_start.private_bytes + LEAKED_BYTES ||
           now.descriptors > reclaim->at_start.descriptors + LEAKED_DESCRIPTORS;
}
