/* Where the settings come from: the defaults, then a file, then the command line. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "daemon/config/settings.h"

#define CONFIGURATION_MAX_OVERRIDES 64

struct configuration {
    struct settings defaults;
    char path[PATH_MAX]; /* The file's path. It is empty if there is nowhere to look. */
    bool is_required;    /* Whether a missing file is an error. */
    size_t override_count;
    struct {
        const char *name, *value;
    } overrides[CONFIGURATION_MAX_OVERRIDES];
};

/* Sets the file's path to `named` or, if that is NULL, to the system's file or the user's. */
int configuration_find(struct configuration *configuration, const char *named, bool is_system,
                       struct error *error);

/* Records a setting from the command line, borrowing both strings. Fails as settings_set() does. */
int configuration_override(struct configuration *configuration, const char *name, const char *value,
                           struct error *error);

/*
 * Reads the file, and combines it with the defaults and the overrides. On failure `out` is
 * unchanged, and the error names the file and any line that is at fault.
 */
int configuration_read(const struct configuration *configuration, struct settings *out,
                       struct error *error);
