/* A worker's life: where it looks for its next task, and what a task may ask of its seat. */
#include <sched.h>
#include <time.h>

#include "daemon/sched/internal.h"

/* Victims tried between two looks at outside work, so that a large pool answers as fast. */
#define STEALS_PER_ROUND 4

/* A yield this long went to a thread that had more to do than ask for the next job. */
#define LONG_YIELD_NS  500000
#define YIELD_PAUSE_NS 250000000

static uint64_t clock_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static struct seat *random_victim(struct seat *seat)
{
    const uint32_t count = seat->scheduler->seat_count;
    seat->random = seat->random * 1664525 + 1013904223;
    const uint32_t other = (uint32_t)((uint64_t)seat->random * (count - 1) >> 32);
    return &seat->scheduler->seats[other + (other >= seat->index)];
}

static struct task *steal(struct seat *seat)
{
    for (uint32_t i = 1; i < seat->scheduler->seat_count && i <= STEALS_PER_ROUND; i++) {
        struct task *task = deque_steal(&random_victim(seat)->deque);
        if (task) {
            count_one(&seat->steals);
            return task;
        }
    }
    return NULL;
}

/* The inbound queue and the outside take turns, so that neither can starve the other. */
static struct task *take_waiter(struct seat *seat)
{
    struct scheduler *scheduler = seat->scheduler;
    for (int turn = 0; turn < 2; turn++) {
        struct task *task = seat->inbound_first
                                ? inbound_pop(&scheduler->inbound)
                                : scheduler->outside.take(scheduler->outside.context, seat->index);
        seat->inbound_first = !seat->inbound_first;
        if (task)
            return task;
    }
    return NULL;
}

/* New work comes before stealing: a job that has no worker yet needs one most. */
static struct task *find_task(struct seat *seat)
{
    struct task *task = take_waiter(seat);
    return task ? task : steal(seat);
}

static struct task *spin(struct seat *seat)
{
    const uint64_t start = clock_ns();
    do {
        struct task *task = find_task(seat);
        if (task)
            return task;
    } while (!atomic_load_explicit(&seat->vacate, memory_order_relaxed) &&
             clock_ns() - start <
                 atomic_load_explicit(&seat->scheduler->spin_ns, memory_order_relaxed));
    return NULL;
}

/* Returns NULL when the scheduler is stopping and has nothing left for this seat. */
static struct task *search(struct seat *seat)
{
    struct task *task;
    sleep_begin_search(seat);
    while (!(task = spin(seat))) {
        if (atomic_load(&seat->scheduler->stopping))
            return inbound_pop(&seat->scheduler->inbound);
        sleep_until_woken(seat);
        atomic_store_explicit(&seat->vacate, false, memory_order_relaxed);
    }
    sleep_end_search(seat);
    return task;
}

void *worker_main(void *argument)
{
    struct seat *seat = argument;
    for (;;) {
        struct task *task = deque_pop(&seat->deque);
        if (!task)
            task = find_task(seat);
        if (!task)
            task = search(seat);
        if (!task)
            break;
        atomic_store_explicit(&seat->vacate, false, memory_order_relaxed);
        task->run(task, seat);
    }
    struct bell unused[SCHEDULER_MAX_BELLS];
    seat->scheduler->outside.rest(seat->scheduler->outside.context, seat->index, unused);
    return NULL;
}

uint32_t seat_index(const struct seat *seat)
{
    return seat->index;
}

bool seat_is_bare(const struct seat *seat)
{
    return deque_is_empty(&seat->deque);
}

int seat_push(struct seat *seat, struct task *task, uint32_t spared)
{
    atomic_store_explicit(&seat->spared, spared, memory_order_relaxed);
    const int r = deque_push(&seat->deque, task); /* P1 */
    if (r == 0)
        sleep_notify(seat->scheduler, spared);
    return r;
}

struct task *seat_pop(struct seat *seat)
{
    return deque_pop(&seat->deque);
}

/* Beside a busy thread, each yield would give up a whole time slice. So a long one stops them. */
void seat_yield_cpu(struct seat *seat)
{
    const uint64_t start = clock_ns();
    if (start < seat->may_yield_ns)
        return;
    sched_yield();
    const uint64_t took = clock_ns() - start;
    if (took > LONG_YIELD_NS)
        seat->may_yield_ns =
            start + took + (took < YIELD_PAUSE_NS / 32 ? 32 * took : YIELD_PAUSE_NS);
}

bool seat_has_waiters(struct seat *seat)
{
    struct scheduler *scheduler = seat->scheduler;
    return scheduler->outside.has_work(scheduler->outside.context, seat->index) ||
           atomic_load(&scheduler->inbound.head);
}

void seat_give_way(struct seat *seat, struct task *task)
{
    seat->inbound_first = false;
    scheduler_submit(seat->scheduler, task);
}
