/* What departed clients' modules have left in the daemon, until it re-executes itself. */
#pragma once

#include <stdint.h>

struct residue {
    uint64_t modules;    /* How many modules could not be unloaded. */
    uint64_t mappings;   /* How much of vm.max_map_count those modules use. */
    uint64_t static_tls; /* The most bytes of static TLS that all modules may have used up. */
};
