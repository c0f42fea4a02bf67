/*
 * The state of a thread that a module's code can see or change, apart from the floating-point
 * modes: its locale, its signal mask and its CPUs. Each callback starts with the same, whichever
 * worker runs it and whatever ran there before.
 */
#pragma once

#include <locale.h>
#include <signal.h>

#include "common/loader/loader.h"
#include "common/sched/scheduler.h"

/* One loaded module has one of these. */
struct module_env {
    const struct loader *code; /* Its client's modules and libraries. */
    /* What the module's setlocale() has chosen; or 0, for the daemon's, which is always "C". */
    _Atomic(locale_t) locale;
};

/* The signals that the control thread reads from a descriptor, and that every thread blocks. */
void module_env_control_signals(sigset_t *out);

/*
 * The calling thread now runs this module's code; or the daemon's own, given NULL. `worker` is NULL
 * unless the thread is a worker.
 */
void module_env_enter(struct module_env *module, struct worker *worker);

/* The module that this thread is running, or NULL. Safe in a signal handler. */
struct module_env *module_env_current(void);

/* Gives this thread its module's locale again. */
void module_env_reset_locale(void);

/* On a worker, after a callback of a module that has TRAIT_CHANGES_THREAD. */
void module_env_reset(void);

/* Lets this thread use all of the pool's CPUs, so that a thread or process that it starts can. */
void module_env_unpin(void);
