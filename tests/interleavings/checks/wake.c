/* Two callers each offer a job and sleep. Neither job ends until both have a seat. */
#include "tests/interleavings/checks/rig.h"

static void call(struct slot *slot)
{
    rig_await(slot, rig_offer(slot, NO_SEAT));
}

void check(void)
{
    rig_open(CALLERS);
    rig->quorum = CALLERS;
    rig->call = call;
    rig_start_callers();
    rig_serve_callers();
    rig_close();
}
