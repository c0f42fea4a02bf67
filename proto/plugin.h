/*
 * dlopen(), dlclose() and dladdr() as a copy sees them. A plugin that a copy opens is copied into
 * the same loader, so it is the client's own and shares the client's libraries. It stays until the
 * loader is emptied. The system's libraries, and whatever is opened with RTLD_GLOBAL, are left to
 * the real dlopen().
 */
#pragma once

#include "proto/relink.h"

extern const struct redirect plugin_redirects[];
