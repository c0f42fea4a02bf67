/* The daemon's settings. Each has a default, and one name that is both an option and a key. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "daemon/accounts/quota.h"

#define NO_GROUP ((gid_t)-1)

#define MAX_USER_SECTIONS 1024

/* What a [user NAME] section sets. A field that is NOT_SET follows the setting for all users. */
struct user_settings {
    uint64_t uid, weight, max_workers;
};

#define NOT_SET UINT64_MAX

/* Every setting must be a uint64_t, because settings.c treats them all alike. */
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
    struct user_settings all_users; /* A max_workers of 0 means no limit. */
    size_t user_count;
    struct user_settings users[MAX_USER_SECTIONS];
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

/* Does the same for a key in the section of `user`, which is a user's name or number. */
int settings_set_for_user(struct settings *settings, const char *user, const char *name,
                          const char *value, struct error *error);

/* Returns what applies to the user. No field of it is NOT_SET. */
struct user_settings settings_for_user(const struct settings *settings, uid_t uid);
