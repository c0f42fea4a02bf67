/*
 * The daemon drains while two callers offer jobs. Each job must be taken back, or else end before
 * the daemon finds itself ready to go.
 */
#include "daemon/clients/drain.h"
#include "tests/interleavings/checks/rig.h"

static void call(struct slot *slot)
{
    for (unsigned calls = 1 + model_choose(2); calls; calls--) {
        const int number = rig_offer(slot, NO_SEAT);
        if (pool_status_is_open(rig->session.ring.pool_status) || !rig_withdraw(slot, number))
            rig_await(slot, number);
    }
}

static void turn(void)
{
    rig_answer_doorbells();
    sched_yield();
}

void check(void)
{
    rig_open(1 + model_choose(2));
    rig->call = call;
    rig_start_callers();
    for (unsigned turns = model_choose(8); turns; turns--)
        turn();

    drain_begin(&rig->clients);
    while (!drain_is_complete(&rig->clients))
        turn();
    tally_add(&rig->has_left);
    rig_close();
}
