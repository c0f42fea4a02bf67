/* zoom's module. */
#include "band.h"

#include <ws/module.h>

static int iterate(ws_task *task, int64_t begin, int64_t end)
{
    *(uint64_t *)ws_result(task) += band_iterations(*(const double *)ws_args(task), begin, end);
    return 0;
}

WS_MODULE({ .name = "iterate",
            .loop = iterate,
            .args_size = sizeof(double),
            .result_size = sizeof(uint64_t),
            .combine = ws_sum_u64 });
