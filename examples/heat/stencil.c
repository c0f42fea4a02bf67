/* heat's module: the part that runs in the pool. */
#include "stencil.h"

#include <errno.h>
#include <ws/module.h>

static int step_rows(ws_task *task, int64_t begin, int64_t end)
{
    const int64_t size = *(const int32_t *)ws_args(task);
    const ws_range from = ws_task_range(task, 0), to = ws_task_range(task, 1);
    /* An index is a row, whose length only the job knows, so wsd cannot check this for us. */
    const uint64_t bytes = (uint64_t)(size * size) * sizeof(float);
    if (begin < 1 || end > size - 1 || from.size < bytes || to.size < bytes)
        return EINVAL;
    stencil_rows(from.data, to.data, size, begin, end);
    return 0;
}

WS_MODULE({
    .name = "step",
    .loop = step_rows,
    .args_size = sizeof(int32_t),
    .range_count = 2,
    .ranges = { { .align = sizeof(float), .readonly = true }, { .align = sizeof(float) } },
});
