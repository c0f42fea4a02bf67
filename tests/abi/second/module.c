/* Makes each call that the second release added to <ws/module.h>. */
#include <ws/module.h>

static int add_steps(ws_task *task, int64_t begin, int64_t end, void *sum)
{
    (void)task;
    for (int64_t i = begin; i < end; i += 3)
        __atomic_fetch_add((int64_t *)sum, i, __ATOMIC_RELAXED);
    return 0;
}

static int add_cells(ws_task *task, ws_rect part, void *sum)
{
    (void)task;
    const int64_t cells = (part.row_end - part.row_begin) * (part.column_end - part.column_begin);
    __atomic_fetch_add((int64_t *)sum, cells, __ATOMIC_RELAXED);
    return 0;
}

static int64_t find_from_700(ws_task *task, int64_t begin, int64_t end, void *unused)
{
    (void)task;
    (void)unused;
    return end <= 700 ? end : begin > 700 ? begin : 700;
}

static int fail_with_sum(ws_task *task)
{
    int64_t sum = 0, found = 0;
    ws_for_step(task, 0, 10, 3, 0, add_steps, &sum);
    ws_for_2d(task, (ws_rect){ 0, 10, 5, 25 }, 4, 4, add_cells, &sum);
    ws_for_first(task, 0, 1000, 0, find_from_700, NULL, &found);
    return ws_fail(task, 7, "the sum is %d", (int)(sum + found));
}

WS_MODULE({ .name = "fail", .task = fail_with_sum });
