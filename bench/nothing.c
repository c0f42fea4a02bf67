/* growth's module. */
#include <ws/module.h>

static int do_nothing(ws_task *task)
{
    (void)task;
    return 0;
}

static int count_items(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);)
        ++*(int64_t *)ws_result(task);
    return 0;
}

WS_MODULE({ .name = "task", .task = do_nothing },
          { .name = "count", .each = count_items, .result_size = 8, .combine = ws_sum_i64 });
