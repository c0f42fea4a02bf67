/*
 * The module environment: the state of a thread that a module's code can see or change, apart from
 * the floating-point modes. That is its locale, its signal mask and its CPU affinity. Each callback
 * starts with the same state, whichever worker runs it and whatever ran there before.
 */
#pragma once

#include <locale.h>
#include <signal.h>

#include "common/loader/loader.h"
#include "common/sched/scheduler.h"

/* Each loaded module has one of these. */
struct module_env {
    const struct loader *code; /* Its client's modules and libraries. */
    /*
     * The locale that the module has chosen, or 0 for the daemon's, which is always "C".
     * locale_choose() writes it under modules_mutex(), and any thread may read it.
     */
    _Atomic(locale_t) locale;
};

/* Gets the signals that the control thread reads from a descriptor, and every thread blocks. */
void module_env_control_signals(sigset_t *out);

/*
 * Records that the calling thread now runs this module's code, and gives it the module's locale. A
 * NULL module means the daemon's own code. `worker` is NULL unless the thread is a worker.
 */
void module_env_enter(struct module_env *module, struct worker *worker);

/* Returns the module that this thread is running, or NULL. Safe in a signal handler. */
struct module_env *module_env_current(void);

/* Gives this thread its module's locale again. */
void module_env_reset_locale(void);

/* Restores a worker's locale and signal mask, after a callback with TRAIT_CHANGES_THREAD. */
void module_env_reset(void);

/* Unpins a worker, so that a thread or process that it starts may use all of the pool's CPUs. */
void module_env_unpin(void);
