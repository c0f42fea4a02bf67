/* The stock module's types, and what its files give one another. */
#pragma once

#include <ws/module.h>

/* X(name, type, the type to add in, the name and the type that results are widened to) */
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
