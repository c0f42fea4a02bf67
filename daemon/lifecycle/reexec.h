/*
 * The daemon's re-execution of itself, which keeps its process id and its listening socket. That is
 * the only way to be rid of retired threads and of whatever else modules leave behind.
 * reexec_policy.h decides when to do it.
 */
#pragma once

#include "daemon/lifecycle/carryover.h"
#include "daemon/lifecycle/listener.h"

/* If this process is a re-execution, takes over its predecessor's socket and returns true. */
bool reexec_inherit(struct listener *listener);

/* Maps the predecessor's carryover, or else a new one. Call it after reexec_inherit(). */
int reexec_map_carryover(struct carryover **out, struct error *error);

/* Prepares for reexec_now(), and makes SIGALRM call it. Call it before any thread is started. */
void reexec_prepare(char **argv, const struct listener *listener);

/* Re-executes the daemon, which ends every thread and connection. Safe in a signal handler. */
_Noreturn void reexec_now(void);

/*
 * Takes and releases the locks that all threads share. If a retired thread holds one, this blocks
 * until SIGALRM re-executes the daemon.
 */
void reexec_check_locks(void);
