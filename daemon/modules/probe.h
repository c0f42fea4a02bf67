/*
 * Trying a module in a child process before the daemon loads it. A crash inside dlopen() would end
 * the daemon, and some modules, such as those built with ASan, exit there.
 */
#pragma once

#include "common/loader/bundle.h"

/*
 * The child's only argument. It is no public interface, since the child always runs the very file
 * that the daemon started from.
 */
#define PROBE_ARGUMENT "--probe-module"

/* How long a module's constructors or destructors may take. It also limits a whole probe. */
#define MODULE_TIME_LIMIT_S 10

/* Saves the environment for the child processes. Call it before any module can change that. */
void probe_prepare(void);

/* Tries the bundle in a child process, and waits for it. It fails as loader_add() does. */
int probe_module(const Wsd__Bundle *bundle, struct error *error);

/* The child's main(). */
_Noreturn void probe_main(void);
