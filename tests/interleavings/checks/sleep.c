/*
 * The whole scheduler, with a task for every seat. No task ends until all have begun, so any that
 * is left waiting beside a sleeping seat is a deadlock. The first comes from a producer outside,
 * and each of the others from another producer or from an earlier task's deque.
 */
#include <limits.h>
#include <pthread.h>

#include "common/sched/scheduler.h"
#include "tests/interleavings/model/model.h"

#define MAX_TASKS 3
#define PRODUCERS 2

struct item {
    struct task task;
    struct world *world;
    struct item *parent; /* NULL if it comes from outside. */
    bool leaves_seat;
    int runs;
};

struct world {
    struct scheduler *scheduler;
    int task_count;
    struct item items[MAX_TASKS];
    _Atomic(struct task *) inbox[PRODUCERS];
    int begun, ended; /* Tallies. */
};

static void run(struct task *task, struct worker *worker)
{
    struct item *item = (struct item *)task;
    struct world *world = item->world;
    expect(item->runs++ == 0);
    for (int i = 0; i < world->task_count; i++)
        if (world->items[i].parent == item)
            expect(worker_push(worker, &world->items[i].task, SCHEDULER_ANY_SEAT) == 0);

    if (item->leaves_seat)
        expect(worker_leave_seat(worker, NULL, NULL));
    tally_add(&world->begun);
    tally_await(&world->begun, world->task_count);
    if (item->leaves_seat)
        worker_return_to_seat(worker);
    tally_add(&world->ended);
}

static void *produce(void *argument)
{
    struct item *item = argument;
    struct world *world = item->world;
    atomic_store(&world->inbox[item - world->items], &item->task); /* P1 */
    scheduler_notify(world->scheduler);
    return NULL;
}

static struct task *take(void *context, struct worker *worker)
{
    (void)worker;
    struct world *world = context;
    for (int i = 0; i < PRODUCERS; i++)
        if (atomic_load(&world->inbox[i]))
            return atomic_exchange(&world->inbox[i], NULL);
    return NULL;
}

static bool has_work(void *context, struct worker *worker)
{
    (void)worker;
    struct world *world = context;
    return atomic_load(&world->inbox[0]) || atomic_load(&world->inbox[1]);
}

static void announce(void *context, uint32_t seat, enum seat_state state)
{
    (void)context, (void)seat, (void)state;
}

static uint32_t release(void *context, struct worker *worker,
                        struct wake_word wake_words[static MAX_WAKE_WORDS])
{
    (void)context, (void)worker, (void)wake_words;
    return 0;
}

static void plan(struct world *world)
{
    world->task_count = 2 + (int)model_choose(MAX_TASKS - 1);
    for (int i = 0; i < world->task_count; i++) {
        const bool is_child = i >= PRODUCERS || (i > 0 && model_choose(2));
        world->items[i] = (struct item){
            .task.run = run,
            .world = world,
            .parent = is_child ? &world->items[model_choose(i)] : NULL,
        };
    }
    /* Only if it is sure to start first, since the pool then has a seat fewer. */
    world->items[0].leaves_seat = world->items[1].parent && model_choose(2);
}

void check(void)
{
    struct world *world = model_allocate(sizeof *world);
    plan(world);
    const struct scheduler_options options = {
        .seat_count = world->task_count - world->items[0].leaves_seat,
        .spin_ns = model_choose(3),
        .stack_size = PTHREAD_STACK_MIN,
    };
    const struct task_source source = { world, take, has_work, announce, release };
    expect(scheduler_new(&options, &source, &world->scheduler) == 0);
    for (unsigned delay = model_choose(8); delay; delay--)
        sched_yield();

    pthread_t producers[PRODUCERS];
    int count = 0;
    for (; count < PRODUCERS && !world->items[count].parent; count++)
        pthread_create(&producers[count], NULL, produce, &world->items[count]);
    while (count)
        pthread_join(producers[--count], NULL);
    tally_await(&world->ended, world->task_count);
    scheduler_free(world->scheduler);
}
