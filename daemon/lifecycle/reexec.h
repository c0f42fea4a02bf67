/*
 * The daemon's re-execution of itself, which keeps its process id and its listening socket. That is
 * the only way to be rid of retired threads and of whatever else modules leave behind.
 * reexec_policy.h decides when to do it.
 */
#pragma once

#include "daemon/config/settings.h"
#include "daemon/lifecycle/listener.h"

/*
 * If this process is a re-execution, takes over its predecessor's socket and settings, and returns
 * true. The settings are passed on because the file may have been edited since, although nobody has
 * asked for a reload.
 */
bool reexec_inherit(struct listener *listener, struct settings *settings);
/* Records the settings for the next process to inherit. Call it after reexec_prepare(). */
void reexec_save_settings(const struct settings *settings);

/* Prepares for reexec_now(), and makes SIGALRM call it. Call it before any thread is started. */
void reexec_prepare(char **argv, const struct listener *listener);

/* Re-executes the daemon, which ends every thread and connection. Safe in a signal handler. */
_Noreturn void reexec_now(void);

/*
 * Takes and releases the locks that all threads share. If a retired thread holds one, this blocks
 * until SIGALRM re-executes the daemon.
 */
void reexec_check_locks(void);
