/*
 * Two threads of a client each publish a task, and some stand in for a seat meanwhile. The tasks
 * end only when as many have begun as the client's limit allows. Neither side's monitor makes
 * rounds, so a request that is lost is a deadlock.
 */
#include "tests/interleavings/checks/borrowing.h"

/* Whether both threads stand in, and leave at the same moment. Chance seldom brings that about. */
static bool leave_together;
static int leaving;
/* Whether the second of those comes just as the first one's loan is granted, and so may end it. */
static bool comes_at_grant;

static void run(struct task *task, struct worker *worker)
{
    (void)task, (void)worker;
    tally_add(&borrowing->begun);
    tally_await(&borrowing->begun, (int)borrowing->borrower.loans.limit);
    tally_add(&borrowing->ended);
    tally_add(&rig->events);
}

static void stand_in(struct task *task)
{
    struct borrower_thread *thread = stand_in_take(&borrowing->borrower);
    stand_in_begin(thread);
    const bool pushes = model_choose(2);
    if (pushes)
        expect(worker_push(thread->worker, task, SCHEDULER_ANY_SEAT) == 0);
    else
        borrower_queue(&borrowing->job, task);
    for (unsigned delay = model_choose(6); delay; delay--)
        sched_yield();
    if (leave_together) {
        tally_add(&leaving);
        tally_await(&leaving, CALLERS);
        model_slow_clock(model_choose(12)); /* This holds a thread up in the middle of a request. */
        for (unsigned delay = model_choose(6); delay; delay--)
            sched_yield();
    }
    if (pushes && model_choose(3) == 0 && worker_pop(thread->worker))
        run(task, thread->worker);
    stand_in_end(thread, !worker_deque_is_empty(thread->worker) || model_choose(2));
    stand_in_put_back(thread);
}

static void call(struct slot *slot)
{
    struct task *task = &borrowing->tasks[slot - rig->session.ring.channel->slots];
    for (unsigned delay = model_choose(4) ? 0 : model_choose(30); delay; delay--)
        sched_yield();
    while (comes_at_grant && task != borrowing->tasks && !borrowing->borrower.loans.held)
        sched_yield();
    if (leave_together || model_choose(2))
        stand_in(task);
    else
        borrower_queue(&borrowing->job, task);
}

void check(void)
{
    leave_together = model_choose(5) == 0;
    comes_at_grant = leave_together && model_choose(2);
    leaving = 0;
    const uint32_t seats = leave_together ? 2 : 1 + model_choose(2);
    rig_open(seats);
    borrowing_open(leave_together ? 2 : 1 + model_choose(seats), RANK_NORMAL, run);
    rig->call = call;
    rig_start_callers();
    while (tally_read(&borrowing->ended) < CALLERS || tally_read(&rig->hung_up) < CALLERS) {
        const int seen = tally_read(&rig->events);
        rig_answer_doorbells();
        tally_await(&rig->events, seen + 1);
    }
    rig_join_callers();
    borrowing_close();
    rig_close();
}
