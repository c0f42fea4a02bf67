#include <ws/module.h>

static int scale(ws_task *task, int64_t begin, int64_t end)
{
    const float factor = *(const float *)ws_args(task);
    float *x = (float *)ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        x[i] *= factor;
    return 0;
}

WS_MODULE({ .name = "scale",
            .loop = scale,
            .args_size = sizeof(float),
            .range_count = 1,
            .ranges = { { .item_size = sizeof(float) } } });
