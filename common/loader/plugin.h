/*
 * dlopen(), dlclose() and dladdr() as a copy sees them. A plugin that a copy opens is copied into
 * the same loader, so it is the client's own and shares the client's libraries. It stays until the
 * loader is emptied. The system's libraries, and whatever is opened with RTLD_GLOBAL, are left to
 * the real dlopen().
 */
#pragma once

#include "common/loader/loader.h"

extern const struct redirect plugin_redirects[];

/* What dlopen() does when that object calls it. Given NULL, it is the real one. */
void *plugin_open(const struct loaded_object *caller, const char *name, int flags);
