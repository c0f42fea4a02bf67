/* The number types of the stock module, and the functions that its files share. */
#pragma once

#include <ws/module.h>

/*
 * Calls X(name, type, addend, wide_name, wide) for each number type. Prefix sums add in the type
 * `addend`, and reductions widen their results to the type `wide`.
 */
#define FOR_EACH_NUMBER(X)                                                                         \
    X(i32, int32_t, uint32_t, i64, int64_t)                                                        \
    X(u32, uint32_t, uint32_t, u64, uint64_t)                                                      \
    X(f32, float, float, f64, double)                                                              \
    X(i64, int64_t, uint64_t, i64, int64_t)                                                        \
    X(u64, uint64_t, uint64_t, u64, uint64_t)                                                      \
    X(f64, double, double, f64, double)

#define DECLARE_TASKS(name, ...)                                                                   \
    int sort_##name(ws_task *task);                                                                \
    int prefix_sum_##name(ws_task *task);
FOR_EACH_NUMBER(DECLARE_TASKS)
