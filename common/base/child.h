/* Runs the wsd program to its end: to start a daemon, or for the daemon to try a module. */
#pragma once

#include "common/base/error.h"

/* Where the child finds the descriptor that it was given. */
#define CHILD_FD 3

/*
 * The child has a session of its own, default signals, and `fd` unless that is -1. *status is as
 * from waitpid(), or 0 if something else in this process reaped the child. *output gets the start
 * of what it printed, or else why it could not be run.
 */
int child_run(const char *path, char *const *argv, char *const *envp, int fd, int *status,
              struct error *output);
