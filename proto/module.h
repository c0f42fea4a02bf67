/* A module loaded into this process, with its entries checked and widened to today's ws_entry. */
#pragma once

#include "proto/job_spec.h"

#define MODULE_MAX_ENTRIES     4096
#define MODULE_MAX_NAME_LENGTH 127

struct module {
    void *handle;
    struct routine *routines;
    size_t routine_count;
};

/*
 * Loads the image behind `fd`, running its constructors. Debuggers read symbols through the
 * descriptor, so keep it open meanwhile. -ENOEXEC: the module won't load.
 */
int module_load(struct module *module, int fd, struct error *error);
void module_unload(struct module *module);
