#include "common/base/timers.h"

#include <errno.h>

#include "common/base/util.h"

static void put(struct timers *timers, struct timer *timer, size_t place)
{
    timers->heap[place] = timer;
    timer->place = place;
}

/* Fills the hole at `place`, moving it up or down to where `timer` belongs. */
static void settle(struct timers *timers, struct timer *timer, size_t place)
{
    struct timer **heap = timers->heap;
    for (; place > 1 && timer->deadline_ns < heap[place / 2]->deadline_ns; place /= 2)
        put(timers, heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= timers->count; place = child) {
        child += child < timers->count && heap[child + 1]->deadline_ns < heap[child]->deadline_ns;
        if (timer->deadline_ns <= heap[child]->deadline_ns)
            break;
        put(timers, heap[child], place);
    }
    put(timers, timer, place);
}

void timers_deinit(struct timers *timers)
{
    free(timers->heap);
}

int timers_add(struct timers *timers, struct timer *timer)
{
    if (timers->count + 1 >= timers->room) {
        const size_t room = 2 * timers->room + 16;
        struct timer **heap = reallocarray(timers->heap, room, sizeof(struct timer *));
        if (!heap)
            return -ENOMEM;
        timers->heap = heap;
        timers->room = room;
    }
    timers->count++;
    settle(timers, timer, timers->count);
    return 0;
}

void timers_remove(struct timers *timers, struct timer *timer)
{
    if (!timer->place)
        return;
    struct timer *last = timers->heap[timers->count--];
    if (last != timer)
        settle(timers, last, timer->place);
    timer->place = 0;
}

uint64_t timers_next(const struct timers *timers)
{
    return timers->count ? timers->heap[1]->deadline_ns : NO_DEADLINE;
}

void timers_run(struct timers *timers, uint64_t now)
{
    while (timers->count && timers->heap[1]->deadline_ns <= now) {
        struct timer *timer = timers->heap[1];
        timers_remove(timers, timer);
        timer->expire(timer);
    }
}
