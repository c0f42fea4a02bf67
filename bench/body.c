#include "bench/body.h"

#include <ws/module.h>

/*
 * Each item waits for the last, through a zero that the compiler cannot see. A single chain keeps
 * its speed when something else runs on the core's other hardware thread, which makes runs
 * comparable.
 */
__attribute__((noinline)) void body(uint64_t *items, int64_t begin, int64_t end)
{
    uint64_t x = 0, zero = 0;
    __asm__("" : "+r"(zero));
    for (int64_t i = begin; i < end; i++) {
        x = items[i] + (x & zero);
#pragma GCC unroll 8
        for (int step = 0; step < BODY_STEPS; step++) {
            x = x * BODY_MULTIPLIER + BODY_INCREMENT;
            __asm__("" : "+r"(x)); /* Or the compiler would fold the steps into one. */
        }
        items[i] = x;
    }
}

static int chunk(ws_task *task, int64_t begin, int64_t end)
{
    body(ws_task_range(task, 0).data, begin, end);
    return 0;
}

WS_MODULE({ .name = "body",
            .loop = chunk,
            .range_count = 1,
            .ranges = { { .item_size = sizeof(uint64_t) } } });
