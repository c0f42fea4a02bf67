/* Locks, and the `critical` and `atomic` constructs, which use them. */
#include "wsrun/members/wait_list.h"
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/teams/team.h"

/* The values of an omp_lock_t, which has four bytes. */
enum {
    UNLOCKED,
    LOCKED,
    CONTENDED, /* It is locked, and a member may be listed as waiting for it. */
};
typedef _Atomic uint32_t omp_lock;

/* An omp_nest_lock_t. Fortran's is too small for this, and so holds a pointer to one. */
struct nest_lock {
    omp_lock lock;
    uint32_t depth;
    _Atomic(const struct omp_task *) owner; /* Relaxed: a task only compares it with itself. */
};

static bool try_lock(void *lock)
{
    return atomic_load((omp_lock *)lock) == UNLOCKED &&
           atomic_compare_exchange_strong((omp_lock *)lock, &(uint32_t){ UNLOCKED }, LOCKED);
}

static bool is_not_contended(void *lock)
{
    return atomic_load((omp_lock *)lock) != CONTENDED;
}

static __attribute__((noinline)) void lock_slowly(omp_lock *lock)
{
    struct member *member = task_current()->self->own_member;
    if (member_spin(member, try_lock, lock))
        return;
    while (atomic_exchange(lock, CONTENDED) != UNLOCKED)
        wait_list_wait(member, (uintptr_t)lock, is_not_contended, lock);
}

ENTRY void omp_set_lock(omp_lock *lock)
{
    if (current_member)
        member_checkpoint(current_member, CHECKPOINT_OTHER);
    if (!atomic_compare_exchange_strong(lock, &(uint32_t){ UNLOCKED }, LOCKED))
        lock_slowly(lock);
}

ENTRY void omp_unset_lock(omp_lock *lock)
{
    if (atomic_exchange(lock, UNLOCKED) == CONTENDED)
        wait_list_wake((uintptr_t)lock, true);
}

/* The caller may be polling, and the lock's holder may be waiting for a carrier. */
ENTRY int omp_test_lock(omp_lock *lock)
{
    const bool has_lock = try_lock(lock);
    if (!has_lock && current_member)
        member_yield(current_member);
    return has_lock;
}

ENTRY void omp_init_lock(omp_lock *lock)
{
    atomic_init(lock, UNLOCKED);
}

ENTRY void omp_destroy_lock(void *lock)
{
    (void)lock;
}

ALIAS(omp_init_lock_, omp_init_lock);
ALIAS(omp_destroy_lock_, omp_destroy_lock);
ALIAS(omp_set_lock_, omp_set_lock);
ALIAS(omp_unset_lock_, omp_unset_lock);
ALIAS(omp_test_lock_, omp_test_lock);
ALIAS(omp_destroy_nest_lock, omp_destroy_lock);

ENTRY void omp_init_nest_lock(struct nest_lock *nest)
{
    *nest = (struct nest_lock){ .lock = UNLOCKED };
}

static bool is_owned(const struct nest_lock *nest)
{
    return atomic_load_explicit(&nest->owner, memory_order_relaxed) == task_current();
}

static int deepen(struct nest_lock *nest)
{
    atomic_store_explicit(&nest->owner, current_task, memory_order_relaxed);
    return (int)++nest->depth;
}

ENTRY void omp_set_nest_lock(struct nest_lock *nest)
{
    if (!is_owned(nest))
        omp_set_lock(&nest->lock);
    deepen(nest);
}

ENTRY int omp_test_nest_lock(struct nest_lock *nest)
{
    return is_owned(nest) || omp_test_lock(&nest->lock) ? deepen(nest) : 0;
}

ENTRY void omp_unset_nest_lock(struct nest_lock *nest)
{
    if (--nest->depth)
        return;
    atomic_store_explicit(&nest->owner, NULL, memory_order_relaxed);
    omp_unset_lock(&nest->lock);
}

ENTRY void omp_init_nest_lock_(struct nest_lock **nest)
{
    omp_init_nest_lock(*nest = need_memory(malloc(sizeof **nest)));
}

ENTRY void omp_destroy_nest_lock_(struct nest_lock **nest)
{
    free(*nest);
}

ENTRY void omp_set_nest_lock_(struct nest_lock **nest)
{
    omp_set_nest_lock(*nest);
}

ENTRY int omp_test_nest_lock_(struct nest_lock **nest)
{
    return omp_test_nest_lock(*nest);
}

ENTRY void omp_unset_nest_lock_(struct nest_lock **nest)
{
    omp_unset_nest_lock(*nest);
}

/* The compiler gives each name a zeroed pointer's worth of memory, which is room for its lock. */
ALIAS(GOMP_critical_name_start, omp_set_lock);
ALIAS(GOMP_critical_name_end, omp_unset_lock);

static struct {
    alignas(CACHE_LINE) omp_lock lock;
} critical, atomic;

ENTRY void GOMP_critical_start(void)
{
    omp_set_lock(&critical.lock);
}

ENTRY void GOMP_critical_end(void)
{
    omp_unset_lock(&critical.lock);
}

ENTRY void GOMP_atomic_start(void)
{
    omp_set_lock(&atomic.lock);
}

ENTRY void GOMP_atomic_end(void)
{
    omp_unset_lock(&atomic.lock);
}
