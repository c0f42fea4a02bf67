/*
 * What the control thread does about workers that are inside callbacks, and so cannot be left to
 * look for themselves. It charges their time, has them check their share at their next fork, evicts
 * those that don't while another flow has no seat, queues the follow-ups that are stuck behind
 * them, and contains those that crash or won't stop.
 *
 * It comes round only while the pool is shared and awake, or something is amiss.
 */
#pragma once

#include "daemon/monitor/faulted_jobs.h"

struct monitor {
    struct pool *pool;
    struct faulted_jobs faulted;
    struct watch_view *view;
    struct flow_cursor cursor;
};

/* Call it when the pool's monitor_fd is readable. */
void monitor_round(struct monitor *monitor);
