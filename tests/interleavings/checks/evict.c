/*
 * A task is stuck on the only seat, with another in its deque and a third in the queue. The control
 * thread evicts or retires its worker, perhaps just as that leaves its seat or returns to it. Both
 * other tasks must then run, and afterwards the seat must have exactly one holder.
 */
#include "tests/interleavings/checks/meeting.h"

struct world {
    struct small_host host;
    struct task stuck, pushed, queued;
    _Atomic(struct worker *) worker;
    bool is_retired;
    int others, released, ended; /* Tallies. */
};

static struct world *world;

static void run_other(struct task *task, struct worker *worker)
{
    (void)task, (void)worker;
    tally_add(&world->others);
}

static void run_stuck(struct task *task, struct worker *worker)
{
    (void)task;
    if (!world->is_retired) /* An eviction may come at any time. */
        world->worker = worker;
    expect(worker_push(worker, &world->pushed, SCHEDULER_ANY_SEAT) == 0);
    if (!world->is_retired && model_choose(2)) {
        expect(worker_leave_seat(worker, NULL, NULL));
        worker_return_to_seat(worker);
    }
    world->worker = worker;
    tally_await(&world->released, 1); /* A retired thread goes on only so that the host can stop. */
    tally_add(&world->ended);
}

void check(void)
{
    world = model_allocate(sizeof *world);
    world->stuck.run = run_stuck;
    world->pushed.run = world->queued.run = run_other;
    world->is_retired = model_choose(4) == 0;
    small_host_start(&world->host, 1, model_choose(3));
    small_host_submit(&world->host, &world->stuck);
    while (!world->worker)
        sched_yield();
    small_host_submit(&world->host, &world->queued);

    if (world->is_retired)
        expect(scheduler_retire(world->worker));
    /* As the monitor does, this tries again if the worker has come back to the seat as a guest. */
    while (tally_read(&world->others) < 2) {
        if (!world->is_retired)
            scheduler_evict(world->worker);
        sched_yield();
    }
    tally_add(&world->released);
    tally_await(&world->ended, 1);
    meet_and_stop(&world->host);
}
