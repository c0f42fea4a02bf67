/* The daemon's life: it starts the pool, accepts clients, and stops when told to or left idle. */
#pragma once

#include <stdint.h>

#include "daemon/control/listener.h"
#include "daemon/sched/scheduler.h"

struct server_options {
    struct scheduler_options pool; /* A seat_count of 0 is one per allowed CPU. */
    uint64_t idle_exit_ns;         /* 0: never. */
};

/* Closes `listener` as it stops. If callbacks won't return, it ends the process instead. */
int server_run(struct listener *listener, const struct server_options *options,
               struct error *error);
