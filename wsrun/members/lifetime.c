#include "wsrun/members/lifetime.h"

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#include "wsrun/base/report.h"
#include "wsrun/members/carrier.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/seats.h"

/* A home needs a stack of its own while its member is away, mostly for signal handlers. */
#define HOME_STACK_SIZE     (128 << 10)
#define SEPARATE_STACK_SIZE (1 << 20)

void member_become_fiber(struct member *self, void (*home_loop)(void *), void *argument)
{
    if (!self->home_stack)
        self->home_stack = need_memory(map_zeros(SEPARATE_STACK_SIZE));
    context_init(&self->home.context, (char *)self->home_stack + SEPARATE_STACK_SIZE, home_loop,
                 argument);
    self->context.thread_pointer = context_thread_pointer();
    self->is_fiber = true;
    context_switch(&self->context, &self->home.context);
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

/* A member is never freed. A thread that has called it home may be about to wake that home. */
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

void member_adopt(struct member_group *group)
{
    struct member *self = take_unused_member(group->pool);
    *self = (struct member){ .group = group, .is_adopted = true, .holds = 1 };
    carrier_init(&self->home);
    carrier_take_up(&self->home, self);
    enter_group(current_member = self, group);
}

/* A fiber's home never gets back to its loop, so the stack of that loop is free. */
void member_disown(struct member *self)
{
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
            member_become_fiber(self, adopted_home_main, self);
    }
    if (member_needs_seat(self))
        member_attend(self, CHECKPOINT_OTHER);
    else
        member_checkpoint(self, CHECKPOINT_OTHER);
}
