/*
 * The daemon's re-execution of itself, which keeps its process id and its listening socket. That is
 * the only way to be rid of retired threads and of what else modules leave; see shedding.h.
 */
#pragma once

#include "daemon/config/settings.h"
#include "daemon/lifecycle/listener.h"

/*
 * If this process is a renewal, takes over its predecessor's socket and settings, and returns true.
 * The file may have been edited since, and nobody has asked for a reload.
 */
bool renewal_inherit(struct listener *listener, struct settings *settings);
void renewal_bequeath(const struct settings *settings);

/* Before any thread is started. From then on SIGALRM renews the daemon at once. */
void renewal_prepare(char **argv, const struct listener *listener);

/* Ends every thread and connection. Safe in a signal handler. */
_Noreturn void renewal_exec(void);

/*
 * Takes the locks that all threads share. If a thread that has stopped for good holds one, this
 * blocks until SIGALRM.
 */
void renewal_check_locks(void);
