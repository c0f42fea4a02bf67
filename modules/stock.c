/*
 * The stock module's list of callbacks, and its reductions. Any user may run the module, and may
 * rewrite the ranges while it runs. So it never takes an address or a count from a range's data.
 */
#include "modules/numbers.h"

/* Integers are added unsigned, so that they wrap around. */
typedef uint64_t sum_of_i64, sum_of_u64;
typedef double sum_of_f64;

#define DEFINE_REDUCTION(function, type, wide, step)                                               \
    static int function(ws_task *task, int64_t begin, int64_t end)                                 \
    {                                                                                              \
        const type *x = ws_task_range(task, 0).data;                                               \
        wide total = *(wide *)ws_result(task);                                                     \
        for (int64_t i = begin; i < end; i++)                                                      \
            total = (step);                                                                        \
        *(wide *)ws_result(task) = total;                                                          \
        return 0;                                                                                  \
    }

#define DEFINE_REDUCTIONS(name, type, addend, wide_name, wide)                                     \
    DEFINE_REDUCTION(sum_##name, type, sum_of_##wide_name, total + (sum_of_##wide_name)x[i])       \
    DEFINE_REDUCTION(min_##name, type, wide, x[i] < total ? x[i] : total)                          \
    DEFINE_REDUCTION(max_##name, type, wide, x[i] > total ? x[i] : total)
FOR_EACH_NUMBER(DEFINE_REDUCTIONS)

/* clang-format off */
#define REDUCTION(function, type, ...)                                                             \
    { .name = #function, .loop = (function), .range_count = 1, .result_size = 8, __VA_ARGS__,        \
      .ranges = { { .item_size = sizeof(type), .align = sizeof(type), .readonly = true } } },
#define TASK(function, type)                                                                       \
    { .name = #function, .task = (function), .range_count = 1, .ranges = { { .align = sizeof(type) } } },
#define ENTRIES(name, type, addend, wide, ...)                                                     \
    REDUCTION(sum_##name, type, .combine = ws_sum_##wide)                                          \
    REDUCTION(min_##name, type, .combine = ws_min_##wide, .init = ws_min_##wide##_init)            \
    REDUCTION(max_##name, type, .combine = ws_max_##wide, .init = ws_max_##wide##_init)            \
    TASK(sort_##name, type)                                                                        \
    TASK(prefix_sum_##name, type)
/* clang-format on */

WS_MODULE(FOR_EACH_NUMBER(ENTRIES));
