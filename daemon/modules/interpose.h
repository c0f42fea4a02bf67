/*
 * The functions of the C library that would let one module act on the whole daemon, and what
 * modules get in their place.
 *
 * interpose.c defines some under their own names, so that shared libraries get them too. They pass
 * the call on unless a module's code is running. The others are only bound to modules' imports.
 */
#pragma once

#include "common/loader/relink.h"

/* For module_set_new(). */
const struct redirect *interpose_redirects(void);

/* Once, before any module is loaded. */
void interpose_prepare(void);
