/* The daemon's settings. Each has a default, and one name that is both an option and a key. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "daemon/accounts/quota.h"

#define NO_GROUP ((gid_t)-1)

/* Every field must be a uint64_t, because settings.c and reexec.c treat them all alike. */
struct settings {
    uint64_t workers; /* 0 means one for each allowed CPU. */
    uint64_t smt, pin;
    uint64_t spin_us;
    uint64_t stack_mib;
    uint64_t idle_exit_s; /* 0 means never. */
    uint64_t grace_ms;
    uint64_t drain_ms;
    uint64_t trusted_group;
    uint64_t client_limits[RESOURCE_COUNT];
    uint64_t user_limits[RESOURCE_COUNT];
};

void settings_init(struct settings *settings);

/* Returns the name of the setting with that index, or NULL past the last one. */
const char *settings_name(size_t index);

/*
 * Parses `value` into the named setting. The name's letter case does not matter, and it may have _
 * for -. An error's text begins with the name.
 */
int settings_set(struct settings *settings, const char *name, const char *value,
                 struct error *error);
