#include "wsrun/members/group.h"

#include "wsrun/base/report.h"
#include "wsrun/members/carrier.h"
#include "wsrun/members/confine.h"
#include "wsrun/members/pool.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/seats.h"
#include "wsrun/members/stalls.h"
#include "wsrun/members/wait_list.h"

#define NOT_DISPLACED UINT64_MAX

static struct member_group *take_unused_group(struct member_pool *pool)
{
    if (!list_is_empty(&pool->unused_groups)) {
        struct member_group *group =
            CONTAINER_OF(pool->unused_groups.next, struct member_group, link);
        list_unlink(&group->link);
        return group;
    }
    struct member_group *group =
        memset(need_memory(aligned_alloc(CACHE_LINE, sizeof *group)), 0, sizeof *group);
    group->pool = pool;
    group->first.group = group;
    list_init(&group->link);
    list_init(&group->ready);
    list_init(&group->members);
    list_append(&group->members, &group->first.link);
    atomic_init(&group->size, 1);
    atomic_init(&group->is_at_home, true);
    atomic_init(&group->displaced_run, NOT_DISPLACED);
    return group;
}

/* Until its first region or call, the watchdog does not see the group, and it stays at home. */
static struct member *group_new(void)
{
    struct member_pool *pool = pool_get();
    HOLD_LOCK(&pool->lock);
    struct member *first = &take_unused_group(pool)->first;
    first->is_fiber = false;
    first->home.charged_ns = 0;
    carrier_init(&first->home);
    carrier_take_up(&first->home, first);
    pool->group_count++;
    return current_member = first;
}

static void end_substitute(struct member_group *group)
{
    struct carrier *substitute = atomic_load(&group->substitute);
    if (!substitute)
        return;
    atomic_store(&group->displaced_run, NOT_DISPLACED);
    atomic_store(&substitute->must_end, true);
    home_wake(substitute);
    pthread_join(group->substitute_thread, NULL);
    free(atomic_exchange(&group->substitute, NULL));
}

/* Its adopted members stay in it, at home, until they follow another group. */
static void group_free(struct member_group *group)
{
    struct member_pool *pool = group->pool;
    pthread_mutex_lock(&pool->lock);
    ready_send_home(group);
    seats_count_caller(group, false);
    end_substitute(group);
    atomic_store(&group->is_busy, false);
    group->is_watched = false;
    list_unlink(&group->link);
    list_append(&pool->unused_groups, &group->link);
    pool->group_count--;
    pthread_mutex_unlock(&pool->lock);
    pool_stop_if_orphaned();
}

static __attribute__((noinline)) void join_pool(struct member_group *group)
{
    KEEP_ERRNO;
    struct member_pool *pool = group->pool;
    pool_start(pool);
    if (!pool->obstacle)
        member_become_fiber(&group->first, first_home_main, group);
    HOLD_LOCK(&pool->lock);
    seats_init_group(group);
    pthread_sigmask(SIG_SETMASK, NULL, &group->signal_mask);
    list_append(&pool->groups, &group->link);
    group->is_watched = true;
}

static void begin_work(struct member_group *group, const void *code)
{
    struct member_pool *pool = group->pool;
    ticker_keep_running(&pool->ticker);
    seats_count_caller(group, true);

    const int cpu = sched_getcpu();
    if (atomic_load_explicit(&group->cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&group->cpu, cpu, memory_order_relaxed);
    if (stalls_find(pool, code))
        ready_send_home(group);
    else if (atomic_load(&group->is_at_home))
        atomic_store(&group->is_at_home, false);
}

void group_begin_region(struct member_group *group, const void *region)
{
    if (!group->is_watched)
        join_pool(group);
    atomic_store(&group->region, region);
    begin_work(group, region);
    member_checkpoint(&group->first, CHECKPOINT_OTHER);
}

void group_begin_call(struct member_group *group, const void *call)
{
    if (!group->is_watched)
        join_pool(group);
    atomic_store_explicit(&group->call, call, memory_order_relaxed);
    begin_work(group, call);
}

void group_end_region(struct member_group *group)
{
    member_go_home(&group->first);
    atomic_store(&group->region, NULL);
    atomic_store_explicit(&group->rounds_at_home, 0, memory_order_relaxed);
    seats_count_caller(group, false);
    confine_lift(group);
}

/* The child has only this thread. */
static void forget_other_threads(void)
{
    pool_forget();
    wait_list_reset();
    if (current_member) {
        const uint32_t holds = current_member->holds;
        group_new()->holds = holds;
    }
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}

struct member *member_hold(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    KEEP_ERRNO;
    pthread_once(&once, watch_forks);
    struct member *self = current_member ? current_member : group_new();
    self->holds++;
    return self;
}

void member_release(void)
{
    struct member *self = current_member;
    /* A thread that exits inside its region leaves members that may never end, so it is kept. */
    if (--self->holds || (member_is_first(self) && atomic_load(&self->group->region)))
        return;
    member_go_home(self);
    current_member = NULL;
    if (member_is_first(self))
        group_free(self->group);
    else
        member_disown(self);
}
