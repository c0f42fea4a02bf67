/* The daemon as the runtime's host. This is where shares, limits and faults reach a running job. */
#pragma once

#include "common/runtime/host.h"

const struct host *pool_host(void);
