#include "daemon/faults/module_env.h"

/* Only the thread and its own signal handlers use this, so it is relaxed. */
static _Thread_local _Atomic(struct module_env *) current;
static _Thread_local struct worker *current_worker;

void module_env_control_signals(sigset_t *out)
{
    sigemptyset(out);
    sigaddset(out, SIGTERM);
    sigaddset(out, SIGINT);
    sigaddset(out, SIGHUP);
}

struct module_env *module_env_current(void)
{
    return atomic_load_explicit(&current, memory_order_relaxed);
}

void module_env_reset_locale(void)
{
    const struct module_env *module = module_env_current();
    locale_t locale = module ? atomic_load(&module->locale) : (locale_t)0;
    uselocale(locale ? locale : LC_GLOBAL_LOCALE);
}

void module_env_enter(struct module_env *module, struct worker *worker)
{
    atomic_store_explicit(&current, module, memory_order_relaxed);
    current_worker = worker;
    module_env_reset_locale();
}

void module_env_reset(void)
{
    module_env_reset_locale();
    sigset_t blocked;
    module_env_control_signals(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

/* The worker pins itself again between tasks. */
void module_env_unpin(void)
{
    if (current_worker)
        worker_unpin(current_worker);
}
