#include "wsrun/adopt/mkl.h"

#include "wsrun/adopt/threads.h"
#include "wsrun/members/stalls.h"

#define TRY_LOCK "mkl_serv_trylock"

/* A member that has work tries the lock a few times for each task. */
#define TRIES_PER_YIELD 32

/* The thread that is loading objects sets this, before the library can run. */
static int (*librarys_try_lock)(void *lock);

static int try_lock(void *lock)
{
    static __thread unsigned tries __attribute__((tls_model("initial-exec")));
    if (++tries % TRIES_PER_YIELD == 0)
        threads_give_way();
    return librarys_try_lock(lock);
}

const char *mkl_adopt_core(const struct scope *scope, const struct object *library)
{
    (void)scope;
    void *own = object_find(library, TRY_LOCK, NULL);
    if (!own || librarys_try_lock)
        return LEFT_ALONE "it does not have the usual lock, or is a second copy";
    librarys_try_lock = own;
    threads_rebind(library, TRY_LOCK, try_lock);
    threads_rebind(library, "sched_yield", threads_yield);
    return "has its threads yield while they poll";
}

const char *mkl_adopt_layer(const struct scope *scope, const struct object *library)
{
    (void)scope;
    stalls_expect_yields(library->base, object_end(library));
    return LEFT_TO_OPENMP;
}
