#include "wsrun/adopt/mkl.h"

#include "wsrun/adopt/threads.h"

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

/* Only the first copy that is loaded gets this. */
const char *mkl_adopt(const struct scope *scope, const struct object *library)
{
    (void)scope;
    void *own = object_find(library, TRY_LOCK, NULL);
    if (!own || librarys_try_lock)
        return LEFT_TO_OPENMP;
    librarys_try_lock = own;
    threads_rebind(library, TRY_LOCK, try_lock);
    threads_rebind(library, "sched_yield", threads_yield);
    return LEFT_TO_OPENMP ", but has them yield while they wait";
}
