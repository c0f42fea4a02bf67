/*
 * dlopen(), dlclose() and dladdr() as a copy sees them. A plugin that a copy opens is copied into
 * the same loader, so it is the client's own and shares the client's libraries. It stays until the
 * loader is emptied. The system's libraries, and whatever is opened with RTLD_GLOBAL, are left to
 * the real dlopen().
 */
#pragma once

#include "common/loader/loader.h"

/* Binds a copy's imports of those three functions to wsd's versions. */
extern const struct redirect plugin_redirects[];

/* Does what dlopen() does when `caller` calls it. If `caller` is NULL, calls the real dlopen(). */
void *plugin_open(const struct loaded_object *caller, const char *name, int flags);
