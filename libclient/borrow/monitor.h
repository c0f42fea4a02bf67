/*
 * The borrower's monitor, a thread that does what no worker can while it is inside a callback or
 * has no seat. It notices that the daemon has gone, stopped or come back, and keeps the seat map up
 * to date. It asks threads that are deep in forks to look at their loans, and it rescues
 * follow-ups. While the process is idle, or steadily holds the seats that it wants, the monitor
 * sleeps.
 */
#pragma once

#include "libclient/borrow/borrower.h"

/* How the monitor reaches the client, which owns the sessions. */
struct session_source {
    void *context;
    /* Returns a reference to the client's present session. */
    struct session *(*hold)(void *context);
    /* Tries once to replace a session that has ended. */
    void (*reconnect)(void *context, const struct session *lost, bool may_start_daemon);
    uint32_t max_workers;
};

struct borrower_monitor {
    struct borrower *borrower;
    struct session_source source;
    pthread_t thread;
    _Atomic bool is_stopping;
    /* A futex, which the monitor sets after its first round has looked for a daemon. */
    _Atomic uint32_t has_looked;

    /* The rest is the monitor's own. */
    struct loans_report report; /* From the last look at the daemon. */
    uint64_t looked_ns, active_ns;
    uint64_t ping; /* The number of the ping that is unanswered, or 0. */
    uint64_t dial_ns;
    unsigned failed_dials, quick_rounds;
};

/* The thread's main function. The argument is its struct borrower_monitor. */
void *borrower_monitor_main(void *argument);
