/* Where the settings come from: the defaults, then a file, then the command line. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "daemon/config/settings.h"

#define CONFIGURATION_MAX_OVERRIDES 64

struct configuration {
    struct settings defaults;
    char path[PATH_MAX]; /* Empty if there is nowhere to look. */
    bool is_required;    /* Otherwise a file that is not there counts as an empty one. */
    size_t override_count;
    struct {
        const char *name, *value;
    } overrides[CONFIGURATION_MAX_OVERRIDES];
};

/* Sets the path: to `named` unless that is NULL, else to the system's file or the user's. */
int configuration_find(struct configuration *configuration, const char *named, bool is_system,
                       struct error *error);

/* Keeps both strings. Fails as settings_set() does. */
int configuration_override(struct configuration *configuration, const char *name, const char *value,
                           struct error *error);

/* Leaves `out` alone on failure, and names the file and the line. */
int configuration_read(const struct configuration *configuration, struct settings *out,
                       struct error *error);
