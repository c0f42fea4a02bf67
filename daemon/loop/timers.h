/* The control thread's deadlines, in a binary heap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct timer {
    uint64_t deadline_ns;
    void (*expire)(struct timer *timer);
    size_t place; /* In the heap, which starts at 1; or 0. */
};

struct timers {
    struct timer **heap;
    size_t count, room;
};

void timers_deinit(struct timers *timers);
int timers_add(struct timers *timers, struct timer *timer);

/* Harmless for one that has expired, or is zeroed. */
void timers_remove(struct timers *timers, struct timer *timer);

/* The earliest deadline, or NO_DEADLINE. */
uint64_t timers_next(const struct timers *timers);

/* Calls `expire` on each timer that is due. */
void timers_run(struct timers *timers, uint64_t now);
