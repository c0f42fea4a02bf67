/* The daemon's settings. Each has one name, as an option and as a key, and a default. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "daemon/accounts/quota.h"

#define NO_GROUP ((gid_t)-1)

/* Nothing but 64-bit numbers. */
struct settings {
    uint64_t workers; /* 0: one per allowed CPU. */
    uint64_t smt, pin;
    uint64_t spin_us;
    uint64_t stack_mib;
    uint64_t idle_exit_s; /* 0: never. */
    uint64_t grace_ms;
    uint64_t drain_ms;
    uint64_t trusted_group;
    uint64_t client_limits[RESOURCE_COUNT];
    uint64_t user_limits[RESOURCE_COUNT];
};

void settings_init(struct settings *settings);

/* The name of each in turn, and then NULL. */
const char *settings_name(size_t index);

/* Letter case does not matter, and a name may have _ for -. The error begins with the name. */
int settings_set(struct settings *settings, const char *name, const char *value,
                 struct error *error);
