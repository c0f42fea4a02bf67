/* The daemon's life: it starts the pool, accepts clients, and stops when told to or left idle. */
#pragma once

#include <stdint.h>

#include "daemon/control/listener.h"

struct server_options {
    uint32_t workers; /* 0: one per allowed CPU. */
    uint32_t spin_ns;
    uint64_t idle_exit_ns; /* 0: never. */
};

/* Closes `listener` as it stops. If callbacks won't return, it ends the process instead. */
int server_run(struct listener *listener, const struct server_options *options,
               struct error *error);
