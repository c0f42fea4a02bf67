/* What departed clients' modules have left in the daemon, until it next executes itself. */
#pragma once

#include <stdint.h>

struct residue {
    uint64_t modules;    /* Those that could not be unloaded. */
    uint64_t mappings;   /* What they take of vm.max_map_count. */
    uint64_t static_tls; /* The most bytes of it that can have been lost, by all modules. */
};
