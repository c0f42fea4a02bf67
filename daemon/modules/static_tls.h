/*
 * Room for modules' initial-exec thread-local variables. The dynamic loader sets it aside when a
 * process starts, under 2 KiB by default, and seldom gets any back from a module that is unloaded.
 * Only a variable in the environment makes it set aside more.
 */
#pragma once

#define STATIC_TLS_SIZE 262144

/*
 * Unless this process was started with that variable, executes the program again with it. Then it
 * takes the variable out of the environment, so that callbacks' children do not inherit it.
 */
void static_tls_reserve(char **argv);

/* A copy of the environment with the variable, and with `extra` unless NULL. It is for free(). */
char **static_tls_environment(char *extra);
