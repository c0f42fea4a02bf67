/*
 * Seats are closed and opened while a producer submits a task. The task must run, the workers of
 * closed seats must leave them, and afterwards every open seat must have exactly one holder.
 */
#include "tests/interleavings/checks/meeting.h"

#define MOST_SEATS 3

struct world {
    struct small_host host;
    struct task task;
    int runs; /* A tally. */
};

static void run(struct task *task, struct worker *worker)
{
    (void)worker;
    tally_add(&CONTAINER_OF(task, struct world, task)->runs);
}

static void *produce(void *argument)
{
    struct world *world = argument;
    dawdle();
    world->task.run = run;
    small_host_submit(&world->host, &world->task);
    return NULL;
}

void check(void)
{
    struct world *world = model_allocate(sizeof *world);
    small_host_start(&world->host, 2 + model_choose(MOST_SEATS - 1), model_choose(3));
    struct scheduler *scheduler = world->host.scheduler;
    pthread_t producer;
    dawdle();
    pthread_create(&producer, NULL, produce, world);
    uint32_t seats = 0;
    for (unsigned changes = 1 + model_choose(2); changes; changes--) {
        dawdle();
        seats = 1 + model_choose(MOST_SEATS);
        expect(scheduler_resize(scheduler, seats) == seats);
    }
    pthread_join(producer, NULL);
    tally_await(&world->runs, 1);
    for (uint32_t closed = seats; closed < MOST_SEATS; closed++)
        while (atomic_load(&scheduler->seats[closed].holder))
            sched_yield();
    meet_and_stop(&world->host);
    expect(tally_read(&world->runs) == 1);
}
