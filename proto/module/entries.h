/* A loaded module's entries, checked and copied into the current version of ws_entry. */
#pragma once

#include "proto/module/job_spec.h"

#define MODULE_MAX_ENTRIES     4096
#define MODULE_MAX_NAME_LENGTH 127

struct module {
    struct routine *routines; /* Their names are copies, which outlast the module's code. */
    size_t routine_count;
};

/*
 * Reads the entries of the module that dlopen() gave `handle` for, once its constructors have run.
 * Fails with -ENOEXEC if they are missing or wrong. Call module_deinit() even on failure.
 */
int module_init(struct module *module, void *handle, uint32_t traits, struct error *error);
void module_deinit(struct module *module);

/* Checks an entry, and appends it to the module's routines, which must have room for it. */
int module_add(struct module *module, const ws_entry *entry, uint32_t traits, struct error *error);
