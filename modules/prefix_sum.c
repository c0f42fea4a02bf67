/*
 * Inclusive prefix sums, in place. One pass totals each block, and a second writes each block's
 * sums, starting from the total of the blocks before it. The blocks depend only on the count, so
 * floating-point results are the same on every pool.
 */
#include <errno.h>
#include <sys/param.h>

#include "modules/numbers.h"

#define MAX_BLOCKS  1024
#define LEAST_BLOCK 16384

#define DEFINE_PREFIX_SUM(name, type, addend, ...)                                                 \
    typedef addend name##_addend;                                                                  \
    struct name##_scan {                                                                           \
        name##_addend *x;                                                                          \
        size_t count, block;                                                                       \
        bool writes;                                                                               \
        name##_addend totals[MAX_BLOCKS];                                                          \
    };                                                                                             \
    static int scan_##name(ws_task *task, int64_t begin, int64_t end, void *arg)                   \
    {                                                                                              \
        struct name##_scan *scan = arg;                                                            \
        (void)task;                                                                                \
        for (size_t block = (size_t)begin; block < (size_t)end; block++) {                         \
            name##_addend sum = scan->writes && block ? scan->totals[block - 1] : 0;               \
            const size_t last = MIN(scan->count, (block + 1) * scan->block);                       \
            for (size_t i = block * scan->block; i < last && !scan->writes; i++)                   \
                sum += scan->x[i];                                                                 \
            for (size_t i = block * scan->block; i < last && scan->writes; i++)                    \
                scan->x[i] = sum += scan->x[i];                                                    \
            if (!scan->writes)                                                                     \
                scan->totals[block] = sum;                                                         \
        }                                                                                          \
        return 0;                                                                                  \
    }                                                                                              \
    int prefix_sum_##name(ws_task *task)                                                           \
    {                                                                                              \
        const ws_range range = ws_task_range(task, 0);                                             \
        if (range.size % sizeof(type))                                                             \
            return EINVAL;                                                                         \
        struct name##_scan scan = { .x = range.data, .count = range.size / sizeof(type) };         \
        scan.block = MAX(scan.count / MAX_BLOCKS + 1, LEAST_BLOCK);                                \
        const int64_t blocks = (int64_t)((scan.count + scan.block - 1) / scan.block);              \
        const int r = ws_for(task, 0, blocks - 1, 1, scan_##name, &scan);                          \
        for (int64_t block = 1; block < blocks; block++)                                           \
            scan.totals[block] += scan.totals[block - 1];                                          \
        scan.writes = true;                                                                        \
        return r ? r : ws_for(task, 0, blocks, 1, scan_##name, &scan);                             \
    }
FOR_EACH_NUMBER(DEFINE_PREFIX_SUM)
