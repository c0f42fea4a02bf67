/* A loop body that notes when it last ran, for the benchmark of wsctl's controls. */
#pragma once

#include <stdatomic.h>
#include <ws/module.h>

#include "bench/clock.h"

#define STEP_NS 20000

/* controls.py reads the times, and clears `first_ns`. */
struct stamps {
    _Atomic uint64_t first_ns, last_ns;
    _Atomic uint64_t last_shared_ns; /* When a step last began while another was running. */
    _Atomic uint64_t running;
};

static inline int stamp(ws_task *task, int64_t begin, int64_t end)
{
    struct stamps *stamps = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++) {
        const uint64_t start = now_ns();
        stamps->last_ns = start;
        atomic_compare_exchange_strong(&stamps->first_ns, &(uint64_t){ 0 }, start);
        if (stamps->running++)
            stamps->last_shared_ns = start;
        while (now_ns() < start + STEP_NS)
            continue;
        stamps->running--;
    }
    return 0;
}
