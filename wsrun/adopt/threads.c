#include "wsrun/adopt/threads.h"

#include <dlfcn.h>

#include "wsrun/base/report.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/wait_list.h"

#define COUNTER_BITS           9
#define YIELDS_PER_SYSTEM_CALL 8

/* These libraries hold their mutexes for a few instructions, which is not worth a sleep. */
#define TRIES_BEFORE_BLOCKING 64

/*
 * How often the condition variables with each hash have been signalled. A member waits for its
 * count to change. Variables that share a count cause spurious wake-ups, which POSIX allows.
 */
static struct counter {
    alignas(CACHE_LINE) _Atomic uint32_t signals;
} counters[1 << COUNTER_BITS];

/* A thread has a value under this key if this file holds its member. */
static pthread_key_t hold_key;

static void release_hold(void *unused)
{
    (void)unused;
    member_release();
}

static void make_key(void)
{
    pthread_key_create(&hold_key, release_hold);
}

struct member *threads_self(void)
{
    if (!current_member)
        pthread_setspecific(hold_key, member_hold());
    return current_member;
}

struct start {
    void *(*main)(void *);
    void *argument;
    struct member_group *group;
};

static void *adopted_main(void *argument)
{
    const struct start start = *(struct start *)argument;
    member_adopt(start.group);
    pthread_setspecific(hold_key, current_member);
    free(argument);
    return start.main(start.argument);
}

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*main)(void *),
                         void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){ main, argument, threads_self()->group };
    const int r = pthread_create(thread, attributes, adopted_main, start);
    if (r != 0)
        free(start);
    return r;
}

/* The thread that is to end may be waiting for this one to carry it. */
static int join_thread(pthread_t thread, void **result)
{
    if (current_member)
        ready_send_home(current_member->group);
    return pthread_join(thread, result);
}

int threads_lock(pthread_mutex_t *mutex)
{
    for (int tries = 0; tries < TRIES_BEFORE_BLOCKING; tries++) {
        const int r = pthread_mutex_trylock(mutex);
        if (r != EBUSY)
            return r;
        context_relax();
    }
    return pthread_mutex_lock(mutex);
}

static _Atomic uint32_t *signals_of(const pthread_cond_t *condition)
{
    return &counters[wait_list_hash((uintptr_t)condition, COUNTER_BITS)].signals;
}

struct wait {
    const _Atomic uint32_t *signals;
    uint32_t seen;
};

static bool is_signalled(void *argument)
{
    const struct wait *wait = argument;
    return atomic_load(wait->signals) != wait->seen;
}

/* The count is read under the mutex, so a signal that follows a change under the mutex is seen. */
int threads_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    struct member *self = current_member;
    if (!self || !member_is_engaged(self))
        return pthread_cond_wait(condition, mutex);
    struct wait wait = { signals_of(condition), atomic_load(signals_of(condition)) };
    const int r = pthread_mutex_unlock(mutex);
    if (r != 0)
        return r;
    wait_list_wait(self, (uintptr_t)condition, is_signalled, &wait);
    member_checkpoint(self, CHECKPOINT_OTHER);
    return threads_lock(mutex);
}

static void wake_members(const pthread_cond_t *condition)
{
    atomic_fetch_add(signals_of(condition), 1);
    wait_list_wake((uintptr_t)condition, false);
}

/* Threads that are no members, and waits with a time limit, still use the variable itself. */
int threads_signal(pthread_cond_t *condition)
{
    wake_members(condition);
    return pthread_cond_signal(condition);
}

static int broadcast(pthread_cond_t *condition)
{
    wake_members(condition);
    return pthread_cond_broadcast(condition);
}

bool threads_give_way(void)
{
    struct member *self = current_member;
    if (!self || !member_is_engaged(self))
        return false;
    member_checkpoint(self, CHECKPOINT_OTHER);
    return member_yield(self);
}

/*
 * An idle thread yields once before it waits for its condition variable. If that gave its CPU to
 * the caller, the next call would find it awake, and it would never be woken, or get a seat.
 */
int threads_yield(void)
{
    static __thread unsigned yields __attribute__((tls_model("initial-exec")));
    if (threads_give_way() || ++yields % YIELDS_PER_SYSTEM_CALL)
        return 0;
    return (int)syscall(SYS_sched_yield);
}

static const struct {
    const char *name;
    void *replacement;
    bool is_needed; /* Whether a library that does not import it must work in some other way. */
} replacements[] = {
    { "pthread_create", create_thread, true },       { "pthread_cond_wait", threads_wait, true },
    { "pthread_cond_signal", threads_signal, true }, { "pthread_cond_broadcast", broadcast, false },
    { "pthread_join", join_thread, false },          { "pthread_mutex_lock", threads_lock, false },
    { "sched_yield", threads_yield, false },
};

/* The C library also has condition variables with an older layout, under an older version. */
const char *threads_obstacle(const struct object *library)
{
    struct import import;
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (replacements[i].is_needed &&
            !object_next_named(library, replacements[i].name, &(size_t){ 0 }, &import))
            return LEFT_ALONE "it does not start and wake its threads in the usual way";
    object_next_named(library, "pthread_cond_wait", &(size_t){ 0 }, &import);
    if (!import.version ||
        dlvsym(RTLD_NEXT, import.name, import.version) != dlsym(RTLD_NEXT, import.name))
        return LEFT_ALONE "it uses an old kind of condition variable";
    return NULL;
}

void threads_rebind(const struct object *object, const char *name, void *address)
{
    struct import import;
    for (size_t position = 0; object_next_named(object, name, &position, &import);) {
        const int r = object_rebind(object, &import, address);
        if (r < 0)
            report_fatal("cannot replace %s in %s: %s; run the program with WSD_ADOPT=none", name,
                         object->path, strerror(-r));
    }
}

void threads_adopt(const struct object *library)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        threads_rebind(library, replacements[i].name, replacements[i].replacement);
}
