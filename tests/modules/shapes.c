/* A module for the tests of ws_fail(), and of strided, two-dimensional and find-first loops. */
#include "tests/modules/shapes.h"

static int fail_at(ws_task *task, int64_t begin, int64_t end)
{
    const struct failure *failure = ws_args(task);
    if (begin <= failure->index && failure->index < end)
        return ws_fail(task, failure->status, "row %lld is %s\n", (long long)failure->index,
                       failure->text);
    return 0;
}

static int fail_at_every_index(ws_task *task, int64_t begin, int64_t end)
{
    (void)end;
    return ws_fail(task, (int)(begin % 100 + 1), "number %d.", (int)(begin % 100 + 1));
}

static int fail_now(ws_task *task, void *unused)
{
    (void)unused;
    const struct failure *failure = ws_args(task);
    return fail_at(task, failure->index, failure->index + 1);
}

/* The parent ignores its child's value. */
static int fail_in_fork(ws_task *task)
{
    ws_child child;
    ws_fork(task, &child, fail_now, NULL);
    ws_join(task, &child);
    return 0;
}

static int fail_in_follow_up(ws_task *task)
{
    return -ws_spawn(task, fail_now, NULL, 0);
}

static int fail_in_each(ws_task *task)
{
    return fail_now(task, NULL);
}

static int on_steps(ws_task *task, int64_t begin, int64_t end, void *shape)
{
    (void)task;
    return shape_visit_steps(begin, end, shape);
}

static int on_rect(ws_task *task, ws_rect part, void *shape)
{
    (void)task;
    return shape_visit_rect(part, shape);
}

static int64_t on_search(ws_task *task, int64_t begin, int64_t end, void *shape)
{
    (void)task;
    return shape_search(begin, end, shape);
}

static int run_shape(ws_task *task)
{
    struct shape *shape = ws_task_range(task, 0).data;
    if (shape->kind == SHAPE_STEPS)
        return ws_for_step(task, shape->begin, shape->end, shape->step, 0, on_steps, shape);
    if (shape->kind == SHAPE_RECT)
        return ws_for_2d(task, shape->area, shape->tile_rows, shape->tile_columns, on_rect, shape);
    return ws_for_first(task, shape->begin, shape->end, 0, on_search, shape, &shape->found);
}

/* clang-format off */
#define FAILING(kind, function) { .name = #function, .kind = (function), .args_size = sizeof(struct failure) }
WS_MODULE(
    FAILING(loop, fail_at), FAILING(loop, fail_at_every_index), FAILING(task, fail_in_fork),
    FAILING(task, fail_in_follow_up), FAILING(each, fail_in_each),
    { .name = "run_shape", .task = run_shape, .range_count = 1 });
/* clang-format on */
