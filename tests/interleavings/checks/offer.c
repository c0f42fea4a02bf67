/*
 * Two callers use their slots again and again. Some calls skip a seat, and may take the job back.
 */
#include "tests/interleavings/checks/rig.h"

static void call(struct slot *slot)
{
    for (unsigned calls = 1 + model_choose(3); calls; calls--) {
        const uint32_t skipped =
            model_choose(2) ? model_choose(rig->session.ring.pool_status->seat_count) : NO_SEAT;
        const int number = rig_offer(slot, skipped);
        if (skipped != NO_SEAT && model_choose(4) && rig_withdraw(slot, number))
            continue;
        if (model_choose(2) || !slot_spin(slot, 8))
            ring_wake(&rig->session.ring, RANK_NORMAL, skipped);
        rig_await(slot, number);
    }
}

void check(void)
{
    rig_open(1 + model_choose(2));
    rig->call = call;
    rig_start_callers();
    rig_serve_callers();
    rig_close();
}
