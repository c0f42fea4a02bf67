/*
 * The runtime's side of ws_for(). The loop is cut into chunks as a job's loop is, and is split on
 * demand by forking its upper half.
 */
#pragma once

#include <ws/module.h>

int nested_loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                int (*fn)(ws_task *, int64_t, int64_t, void *), void *arg);
