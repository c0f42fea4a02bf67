#include "daemon/faults/module_env.h"

#include <pthread.h>

#include "common/sched/scheduler.h"

static _Thread_local _Atomic(struct surroundings *) current;
static _Thread_local struct worker *current_worker;

void surroundings_control_signals(sigset_t *out)
{
    sigemptyset(out);
    sigaddset(out, SIGTERM);
    sigaddset(out, SIGINT);
    sigaddset(out, SIGHUP);
}

struct surroundings *surroundings_current(void)
{
    return atomic_load_explicit(&current, memory_order_relaxed);
}

void surroundings_reset_locale(void)
{
    const struct surroundings *module = surroundings_current();
    locale_t locale = module ? atomic_load(&module->locale) : (locale_t)0;
    uselocale(locale ? locale : LC_GLOBAL_LOCALE);
}

void surroundings_enter(struct surroundings *module, struct worker *worker)
{
    atomic_store_explicit(&current, module, memory_order_relaxed);
    current_worker = worker;
    surroundings_reset_locale();
}

void surroundings_reset(void)
{
    surroundings_reset_locale();
    sigset_t blocked;
    surroundings_control_signals(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

/* The worker pins itself again between tasks. */
void surroundings_unpin(void)
{
    if (current_worker)
        worker_unpin(current_worker);
}
