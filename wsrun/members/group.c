#include "wsrun/members/group.h"

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#include "wsrun/members/carrier.h"
#include "wsrun/members/confine.h"
#include "wsrun/members/pool.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/report.h"
#include "wsrun/members/seats.h"
#include "wsrun/members/stalls.h"
#include "wsrun/members/wait_list.h"

/* A home needs a stack of its own while its member is away, mostly for signal handlers. */
#define HOME_STACK_SIZE     (128 << 10)
#define SEPARATE_STACK_SIZE (1 << 20)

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

/* Makes a running member a fiber, by starting its home's loop, which must at once resume it. */
static void become_fiber(struct member *self, void (*home_loop)(void *), void *argument)
{
    if (!self->home_stack)
        self->home_stack = need_memory(map_zeros(SEPARATE_STACK_SIZE));
    context_init(&self->home.context, (char *)self->home_stack + SEPARATE_STACK_SIZE, home_loop,
                 argument);
    self->context.thread_pointer = context_thread_pointer();
    self->is_fiber = true;
    context_switch(&self->context, &self->home.context);
}

static __attribute__((noinline)) void join_pool(struct member_group *group)
{
    KEEP_ERRNO;
    struct member_pool *pool = group->pool;
    pool_start(pool);
    if (!pool->obstacle)
        become_fiber(&group->first, first_home_main, group);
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

/*
 * The kernel keeps a thread's CPU number in its thread-local storage, for sched_getcpu() and for
 * restartable sequences. It would be the home's CPU, so the home gives that up, and the C library
 * asks the kernel instead. Returns false if the home cannot.
 */
static bool stop_restartable_sequences(void)
{
#ifdef RSEQ_SIG
    struct rseq *area = (struct rseq *)(void *)((char *)context_thread_pointer() + __rseq_offset);
    if (!__rseq_size || (int32_t)area->cpu_id < 0)
        return true;
    if (syscall(SYS_rseq, area, MAX(__rseq_size, 32), RSEQ_FLAG_UNREGISTER, RSEQ_SIG) < 0)
        return false;
    area->cpu_id = (uint32_t)RSEQ_CPU_ID_REGISTRATION_FAILED;
#endif
    return true;
}

static void member_main(void *argument)
{
    struct member *self = argument;
    carrier_arrive(self);
    seats_offer(self->group);
    self->main(self->argument);
    member_go_home(self);
    carrier_leave(self, DEPARTURE_END);
}

/* A fiber runs on its home's stack, so that the program finds the stack where it expects to. */
static void *home_main(void *argument)
{
    struct member *member = current_member = argument;
    carrier_init(&member->home);
    member->is_fiber = !member->group->pool->obstacle && stop_restartable_sequences();
    if (member->is_fiber)
        context_init(&member->context, (char *)__builtin_frame_address(0) - HOME_STACK_SIZE,
                     member_main, member);
    sem_post(&member->has_started);
    if (member->is_fiber) {
        home_serve(&member->home);
    } else {
        carrier_take_up(&member->home, home_await(&member->home, NULL));
        member_main(member);
    }
    current_member = NULL;
    return NULL;
}

static struct member *take_unused_member(struct member_pool *pool)
{
    HOLD_LOCK(&pool->lock);
    if (list_is_empty(&pool->unused_members))
        return need_memory(aligned_alloc(alignof(struct member), sizeof(struct member)));
    struct member *member = CONTAINER_OF(pool->unused_members.next, struct member, link);
    list_unlink(&member->link);
    return member;
}

struct member *member_start(struct member_group *group, size_t stack_size, void (*main)(void *),
                            void *argument)
{
    KEEP_ERRNO;
    struct member *member = take_unused_member(group->pool);
    *member = (struct member){
        .state = MEMBER_PARKED, .group = group, .main = main, .argument = argument
    };
    sem_init(&member->has_started, 0, 0);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (!stack_size)
        pthread_attr_getstacksize(&attributes, &stack_size);
    int r = pthread_attr_setstacksize(&attributes, stack_size + HOME_STACK_SIZE);
    if (r == 0)
        r = pthread_create(&member->thread, &attributes, home_main, member);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        report_fatal("cannot start a thread with %zu bytes of stack: %s", stack_size, strerror(r));
    return member;
}

static void enter_group(struct member *member, struct member_group *group)
{
    HOLD_LOCK(&group->pool->lock);
    member->group = group;
    list_append(&group->members, &member->link);
    atomic_fetch_add_explicit(&group->size, 1, memory_order_relaxed);
}

static void leave_group(struct member *member)
{
    HOLD_LOCK(&member->group->pool->lock);
    list_unlink(&member->link);
    atomic_fetch_sub_explicit(&member->group->size, 1, memory_order_relaxed);
}

/* A member is never freed, since a thread that has called it home may be about to wake that home.
 */
static void put_unused_member(struct member *member)
{
    HOLD_LOCK(&member->group->pool->lock);
    list_append(&member->group->pool->unused_members, &member->link);
}

void member_await_start(struct member *member)
{
    KEEP_ERRNO;
    TEMP_FAILURE_RETRY(sem_wait(&member->has_started));
    enter_group(member, member->group);
}

/* The member may get no seat, and this thread cannot carry it while it waits. */
void member_join(struct member *member)
{
    leave_group(member);
    ready_send_home(member->group);
    member_wake(member);
    pthread_join(member->thread, NULL);
    sem_destroy(&member->has_started);
    put_unused_member(member);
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

void member_adopt(struct member_group *group)
{
    struct member *self = take_unused_member(group->pool);
    *self = (struct member){ .group = group, .is_adopted = true, .holds = 1 };
    carrier_init(&self->home);
    carrier_take_up(&self->home, self);
    enter_group(current_member = self, group);
}

/* A fiber's home never gets back to its loop, so the stack of that loop is free. */
void member_release(void)
{
    struct member *self = current_member;
    /* A thread that exits inside its region leaves members that may never end, so it is kept. */
    if (--self->holds || (member_is_first(self) && atomic_load(&self->group->region)))
        return;
    member_go_home(self);
    current_member = NULL;
    if (member_is_first(self)) {
        group_free(self->group);
        return;
    }
    leave_group(self);
    if (self->home_stack)
        munmap(self->home_stack, SEPARATE_STACK_SIZE);
    put_unused_member(self);
}

static void adopted_home_main(void *argument)
{
    struct member *member = argument;
    carrier_run(&member->home, member);
    home_serve(&member->home);
}

/* A member with a second hold has started members of its own, which must be in its group. */
void member_follow(struct member *self, struct member_group *group)
{
    if (group != self->group && self->holds == 1) {
        KEEP_ERRNO;
        member_go_home(self);
        leave_group(self);
        enter_group(self, group);
    }
    if (!self->is_fiber && atomic_load(&self->group->pool->is_started) &&
        !self->group->pool->obstacle) {
        KEEP_ERRNO;
        if (stop_restartable_sequences())
            become_fiber(self, adopted_home_main, self);
    }
    if (member_needs_seat(self))
        member_attend(self, CHECKPOINT_OTHER);
    else
        member_checkpoint(self, CHECKPOINT_OTHER);
}
