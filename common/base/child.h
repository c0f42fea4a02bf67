/*
 * Running the wsd program as a child process. The library does so to start a daemon, and the daemon
 * to load a module on trial.
 */
#pragma once

#include "common/base/error.h"

/* Where the child finds the descriptor that it was given. */
#define CHILD_FD 3

/*
 * Runs a program, and waits for it to end. The child has a session of its own and default signal
 * handling. It gets `fd` as CHILD_FD, unless `fd` is -1.
 *
 * *status is as from waitpid(), or 0 if something else in this process reaped the child. *output
 * gets the start of what the child printed, or else why it could not be run.
 */
int child_run(const char *path, char *const *argv, char *const *envp, int fd, int *status,
              struct error *output);
