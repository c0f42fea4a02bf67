/* Uses every call and every field of the first module ABI. */
#include <ws/module.h>

static int add_indices(ws_task *task, int64_t begin, int64_t end)
{
    const int64_t *x = ws_task_range(task, 0).data, factor = *(const int64_t *)ws_args(task);
    for (int64_t i = begin; i < end; i++)
        *(int64_t *)ws_result(task) += factor * x[i];
    return ws_task_range_count(task) != 1 || ws_args_size(task) != sizeof factor ||
           ws_cancelled(task);
}

static int number_items(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);) {
        const int64_t value = *(const int64_t *)item.data + ws_item_index(task);
        int64_t *least = ws_result(task);
        *least = value < *least ? value : *least;
        ws_emit(task, &value, sizeof value);
    }
    return 0;
}

static int count(ws_task *task, void *arg)
{
    __atomic_fetch_add((int64_t *)ws_result(task), *(const int64_t *)arg, __ATOMIC_RELAXED);
    return 0;
}

static int count_chunk(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    (void)arg;
    return count(task, &(int64_t){ end - begin });
}

/* NOLINTNEXTLINE(misc-no-recursion): it has 3 to the power of `arg` leaves. */
static int branch(ws_task *task, void *arg)
{
    int depth = *(const int *)arg - 1;
    if (depth < 0)
        return count(task, &(int64_t){ 1 });
    ws_child child;
    ws_fork(task, &child, branch, &depth);
    ws_join2(task, branch, &depth, branch, &depth);
    return ws_join(task, &child);
}

static int tree(ws_task *task)
{
    ws_blocking_begin(task);
    ws_blocking_end(task);
    if (ws_input_count(task) != 1 || ws_slot(task) != 0 || !ws_scratch(task, 8, NULL))
        return 1;
    ws_spawn(task, count, ws_input(task, 0).data, ws_result_size(task));
    return ws_for(task, 0, 1000, 1, count_chunk, NULL) | branch(task, &(int){ 12 });
}

WS_MODULE({ .name = "add",
            .loop = add_indices,
            .args_size = sizeof(int64_t),
            .range_count = 1,
            .ranges = { { .item_size = 8, .align = 8, .readonly = 1 } },
            .result_size = 8,
            .combine = ws_sum_i64,
            .nested = 1 },
          { .name = "number",
            .each = number_items,
            .result_size = 8,
            .combine = ws_min_i64,
            .init = ws_min_i64_init },
          { .name = "tree", .task = tree, .result_size = 8 });
