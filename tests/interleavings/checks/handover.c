/*
 * Two tasks hand their seats over and get them back: by returning as a guest, or by pausing until
 * another worker hands them a seat. Afterwards every seat must have exactly one holder.
 */
#include "tests/interleavings/checks/meeting.h"

struct waiter {
    struct task task, resume;
    struct world *world;
    struct worker *worker;
};

struct world {
    struct small_host host;
    struct waiter waiters[2];
    int begun, ended; /* Tallies. */
};

static void resume(struct task *task, struct worker *worker)
{
    worker_hand_seat_to(worker, CONTAINER_OF(task, struct waiter, resume)->worker);
}

static void queue_resume(void *context)
{
    struct waiter *waiter = context;
    waiter->resume.run = resume;
    small_host_submit(&waiter->world->host, &waiter->resume);
}

static void run(struct task *task, struct worker *worker)
{
    struct waiter *waiter = CONTAINER_OF(task, struct waiter, task);
    struct world *world = waiter->world;
    const bool is_first = tally_add(&world->begun) == 1;
    waiter->worker = worker;
    const unsigned way = model_choose(is_first ? 3 : 5);
    if (way < 2) {
        expect(worker_leave_seat(worker, NULL, NULL));
        tally_await(&world->begun, 2); /* With one seat, the other task needs this one's. */
        dawdle();
        worker_return_to_seat(worker);
    } else if (way == 2) {
        expect(worker_leave_seat(worker, queue_resume, waiter));
        worker_await_seat(worker, NO_DEADLINE);
    }
    expect(worker_is_seated(worker));
    /* A guest is soon alone on its seat, even if the holder had nothing to do and fell asleep. */
    for (const bool stays = is_first && model_choose(2); stays && worker_is_surplus(worker);)
        sched_yield();
    tally_add(&world->ended);
}

void check(void)
{
    struct world *world = model_allocate(sizeof *world);
    small_host_start(&world->host, 1 + model_choose(2), model_choose(3));
    for (int i = 0; i < 2; i++) {
        dawdle();
        world->waiters[i] = (struct waiter){ .task.run = run, .world = world };
        small_host_submit(&world->host, &world->waiters[i].task);
    }
    tally_await(&world->ended, 2);
    meet_and_stop(&world->host);
}
