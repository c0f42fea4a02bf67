/*
 * Trying a module in a child process before the daemon loads it. A crash inside dlopen() would end
 * the daemon, and some modules, such as those built with ASan, exit there.
 */
#pragma once

#include "proto/error.h"

/* The child's only argument. Private: the daemon runs the very file that it started from. */
#define PROBE_ARGUMENT "--probe-module"

/* Blocks for as long as the trial takes. -ENOEXEC: the image behind `fd` won't load. */
int probe_module(int fd, struct error *error);

/* The child's main(). */
_Noreturn void probe_main(void);
