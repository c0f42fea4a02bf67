/*
 * One caller spares the only seat and takes its job back. If its entry is numbered before the other
 * caller's but written after it, the other's wake-up may have been spent on a ring that seemed
 * empty.
 */
#include "tests/interleavings/checks/rig.h"

static void call(struct slot *slot)
{
    const bool spares = slot == rig->session.ring.channel->slots;
    const int number = rig_offer(slot, spares ? 0 : NO_SEAT);
    if (!spares || !rig_withdraw(slot, number))
        rig_await(slot, number);
}

void check(void)
{
    rig_open(1);
    rig->call = call;
    rig_start_callers();
    rig_serve_callers();
    rig_close();
}
