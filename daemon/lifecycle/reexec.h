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
bool reexec_inherit(struct listener *listener, struct settings *settings);
void reexec_save_settings(const struct settings *settings);

/* Before any thread is started. From then on SIGALRM renews the daemon at once. */
void reexec_prepare(char **argv, const struct listener *listener);

/* Ends every thread and connection. Safe in a signal handler. */
_Noreturn void reexec_now(void);

/*
 * Takes the locks that all threads share. If a thread that has stopped for good holds one, this
 * blocks until SIGALRM.
 */
void reexec_check_locks(void);
