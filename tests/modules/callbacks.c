/* The module that most tests run. */
#include "tests/modules/callbacks.h"

#include <string.h>
#include <ws/module.h>

#include "common/base/util.h"

static int tally(ws_task *task, int64_t begin, int64_t end)
{
    struct tally *tally = ws_task_range(task, 0).data;
    const uint64_t length = (uint64_t)end - (uint64_t)begin;
    tally->running++;
    tally->entered++;
    while (tally->entered < tally->quorum)
        usleep(100);
    if (tally->ns_per_index)
        for (const uint64_t start = now_ns(); now_ns() - start < length * tally->ns_per_index;)
            continue;

    const uint32_t chunk = tally->chunks++;
    if (chunk < TALLY_MAX_BOUNDS)
        tally->bounds[chunk] = (struct bounds){ begin, end };
    tally->chunks_in_caller += tally->caller_tid && gettid() == tally->caller_tid;
    tally->indices += length;
    tally->sum += length * (uint64_t)begin + length / 2 * (length - 1 + length % 2);
    const int result =
        begin <= tally->failing_index && tally->failing_index < end ? tally->failure : 0;
    tally->running--;
    return result;
}

/* No atomics, so that ThreadSanitizer sees whether the pool orders its jobs' writes. */
static int increment(ws_task *task, int64_t begin, int64_t end)
{
    uint32_t *items = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        items[i]++;
    return 0;
}

static int fill(ws_task *task, int64_t begin, int64_t end)
{
    float *items = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        items[i] = *(const float *)ws_args(task);
    return 0;
}

static int copy(ws_task *task, int64_t begin, int64_t end)
{
    memcpy((char *)ws_task_range(task, 1).data + begin,
           (const char *)ws_task_range(task, 0).data + begin, (size_t)(end - begin));
    return 0;
}

/* Fills every range with as much of the arguments as fits. Returns 1 if the task is malformed. */
static int echo(ws_task *task, int64_t begin, int64_t end)
{
    (void)begin, (void)end;
    const size_t count = ws_task_range_count(task);
    for (size_t i = 0; i < count; i++) {
        const ws_range range = ws_task_range(task, i);
        if (!range.size != !range.data)
            return 1;
        if (range.size && ws_args_size(task))
            memcpy(range.data, ws_args(task), MIN(range.size, ws_args_size(task)));
    }
    return (uintptr_t)ws_args(task) % 16 || ws_task_range(task, count).data;
}

/* clang-format off */
WS_MODULE(
    { .name = "tally", .loop = tally, .range_count = 1 },
    { .name = "increment", .loop = increment, .range_count = 1,
      .ranges = { { .item_size = sizeof(uint32_t), .align = sizeof(uint32_t) } } },
    { .name = "fill", .loop = fill, .args_size = sizeof(float), .range_count = 1,
      .ranges = { { .item_size = sizeof(float), .align = sizeof(float) } } },
    { .name = "copy", .loop = copy, .range_count = 2,
      .ranges = { { .item_size = 1, .readonly = true }, { .item_size = 1 } } },
    { .name = "echo", .loop = echo, .args_size = WS_ANY, .range_count = WS_ANY });
/* clang-format on */
