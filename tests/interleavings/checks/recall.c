/*
 * A client's tasks hold every seat until a job of a higher rank has run in the daemon. The tasks
 * give a seat back when it is recalled, and then no seat may ever have two users. Or they ignore
 * that, and the lender is evicted. Or the daemon begins to drain, and the client has to lend to
 * itself.
 */
#include "daemon/clients/drain.h"
#include "tests/interleavings/checks/borrowing.h"

static enum {
    RETURNS,
    IGNORES,
    DRAINS,
    STORIES
} story;

static bool is_rival_done(void)
{
    return tally_read(story == DRAINS ? &rig->has_left : &rig->hung_up) ==
           (story == DRAINS ? 1 : CALLERS);
}

static void run(struct task *task, struct worker *worker)
{
    expect(worker->context); /* A worker is set up when it first gets a loan. */
    tally_add(&borrowing->begun);
    do {
        if (story == RETURNS)
            rig->seat_users[worker->seat]++;
        sched_yield();
    } while (!is_rival_done() && (story == IGNORES || borrower_has_loan(worker->context)));
    if (is_rival_done())
        tally_add(&borrowing->ended);
    else
        borrower_queue(&borrowing->job, task);
}

static void call(struct slot *slot)
{
    const ptrdiff_t index = slot - rig->session.ring.channel->slots;
    if (index < rig->pool.seat_count)
        borrower_queue(&borrowing->job, &borrowing->tasks[index]);
    if (story == DRAINS || index > 0)
        return;
    tally_await(&borrowing->begun, (int)model_choose(rig->pool.seat_count + 1));
    rig_await(slot, rig_offer(slot, NO_SEAT));
}

static void drain(void)
{
    for (unsigned rounds = model_choose(12); rounds; rounds--)
        borrowing_inspect();
    drain_begin(&rig->clients);
    while (!drain_is_complete(&rig->clients))
        borrowing_inspect();
    tally_add(&rig->has_left);
}

void check(void)
{
    const uint32_t seats = 1 + model_choose(2);
    story = model_choose(STORIES);
    rig_open(seats);
    borrowing_open(seats, RANK_BATCH, run);
    rig->call = call;
    rig_start_callers();
    if (story == DRAINS)
        drain();
    for (bool holds_all = false; tally_read(&borrowing->ended) < (int)seats;) {
        /* The model has threads for one eviction, so it is kept for a seat that will not come back.
         */
        if (story == IGNORES && !holds_all && tally_read(&borrowing->begun) == (int)seats)
            holds_all = borrowing->may_evict = true;
        borrowing_inspect();
        if (story == DRAINS)
            loans_review(&borrowing->borrower.loans, false);
    }
    rig_join_callers();
    borrowing_close();
    rig_close();
}
