/*
 * Room for modules' initial-exec thread-local variables. The dynamic loader sets it aside when a
 * process starts, under 2 KiB by default, and seldom gets any back from a module that is unloaded.
 * Only a tunable in the GLIBC_TUNABLES environment variable makes it set aside more.
 */
#pragma once

#define STATIC_TLS_SIZE 262144

/*
 * Re-executes the program with the tunable, unless this process was started with it. In that case
 * it takes the tunable out of the environment, so that callbacks' children do not inherit it.
 */
void static_tls_reserve(char **argv);

/*
 * Returns a copy of the environment with the tunable, and with `extra` unless that is NULL. The
 * caller frees the array. Returns NULL if out of memory.
 */
char **static_tls_environment(char *extra);
