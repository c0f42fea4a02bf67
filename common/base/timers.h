/* One thread's deadlines, in a binary heap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct timer {
    uint64_t deadline_ns;
    void (*expire)(struct timer *timer);
    size_t place; /* Its index in the heap, counted from 1; or 0 if it is not in the heap. */
};

struct timers {
    struct timer **heap;
    size_t count, room;
};

void timers_deinit(struct timers *timers);
int timers_add(struct timers *timers, struct timer *timer);

/* Cancels a timer. It does nothing if the timer has expired or is zeroed. */
void timers_remove(struct timers *timers, struct timer *timer);

/* Returns the earliest deadline, or NO_DEADLINE. */
uint64_t timers_next(const struct timers *timers);

/* Removes each timer that is due, and calls its `expire`. */
void timers_run(struct timers *timers, uint64_t now);
