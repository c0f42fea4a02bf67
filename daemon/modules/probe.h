/*
 * Trying a module in a child process before the daemon loads it. A crash inside dlopen() would end
 * the daemon, and some modules, such as those built with ASan, exit there.
 */
#pragma once

#include "common/loader/bundle.h"

/* The child's only argument. Private: the daemon runs the very file that it started from. */
#define PROBE_ARGUMENT "--probe-module"

/* For a module's constructors and destructors. */
#define MODULE_TIME_LIMIT_S 10

/* Notes the environment for the children, before any module can change it. */
void probe_prepare(void);

/* Blocks for as long as the trial takes. It fails as loader_add() does. */
int probe_module(const Wsd__Bundle *bundle, struct error *error);

/* The child's main(). */
_Noreturn void probe_main(void);
