/*
 * The functions of the C library that would let one module act on the whole daemon, and what
 * modules get in their place.
 *
 * interpose.c defines some replacements under the original names, so that shared libraries call
 * them too. Most of those just pass the call on unless a module's code is running. The other
 * replacements are bound only to modules' imports.
 */
#pragma once

#include "common/loader/relink.h"

/* Returns the replacements to bind modules' imports to, for module_set_new(). */
const struct redirect *interpose_redirects(void);

/*
 * Fixes the daemon's locale, and installs exit and fork handlers. Call it once, before any module
 * is loaded.
 */
void interpose_prepare(void);
