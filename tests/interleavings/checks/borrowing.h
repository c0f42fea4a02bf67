/* The rig's client as a borrower. Its tasks are the check's own, and pass through no runtime. */
#pragma once

#include "libclient/borrow/stand_in.h"
#include "tests/interleavings/checks/rig.h"

struct borrowing {
    struct borrower borrower;
    struct borrowed_job job;
    struct task tasks[CALLERS];
    struct flow_cursor cursor; /* The daemon's monitor's. */
    bool may_evict;

    /* Tallies. */
    int begun, ended;
};

extern struct borrowing *borrowing;

/* These are for the control thread, between rig_open() and rig_close(). */
void borrowing_open(uint32_t limit, enum rank rank, void (*run)(struct task *, struct worker *));
void borrowing_close(void);

/* Does for the loans what a round of the daemon's monitor does. */
void borrowing_inspect(void);
