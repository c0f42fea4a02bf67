#include "daemon/modules/module_threads.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <string.h>

#include "common/base/fp_mode.h"
#include "daemon/accounts/mappings.h"
#include "daemon/faults/library_calls.h"
#include "daemon/faults/lock_waiters.h"
#include "daemon/modules/shared_locks.h"
#include "daemon/modules/static_tls.h"
#include "daemon/modules/thread_data.h"

/* A thread maps a stack, its guard page and a signal stack. */
#define MAPPINGS_PER_THREAD 3

#define STOP_ROUND_NS MILLISECOND
#define STOP_LIMIT_NS (2 * SECOND)

/*
 * One thread_group_call(), shared by the new thread and its waiter. It is never freed if the thread
 * crashes or the waiter gives up.
 */
struct call {
    void (*run)(void *argument);
    void *argument;
    sem_t is_over;
    /* Set by the thread if it crashes, before it signals `is_over`. */
    _Atomic(const struct guard *) crashed;
};

struct module_thread {
    struct guard guard; /* This comes first, for the cast in on_fault(). */
    struct thread_group *group;
    struct module_env *module;
    void *(*run)(void *argument);
    void *argument;
    struct call *call; /* NULL if the module started it. */
    bool may_be_stopped;
    bool was_suspended; /* Only confirm_all() uses this. */
    ucontext_t exit;

    /* These are under modules_mutex(). */
    struct list link;
    bool has_started, has_ended;

    struct module_thread *next_crashed;
};

/* The threads that have crashed. Their signal handlers push, and the control thread pops. */
static _Atomic(struct module_thread *) crashed;

void thread_group_init(struct thread_group *group)
{
    *group = (struct thread_group){ 0 };
    list_init(&group->threads);
}

static void on_fault(struct guard *guard)
{
    struct module_thread *thread = (struct module_thread *)guard;
    thread->next_crashed = crashed;
    while (!atomic_compare_exchange_weak(&crashed, &thread->next_crashed, thread))
        continue;
    if (thread->call) {
        thread->call->crashed = guard;
        sem_post(&thread->call->is_over);
    }
}

bool thread_groups_next_crash(struct thread_crash *out)
{
    struct module_thread *thread = crashed;
    while (thread && !atomic_compare_exchange_weak(&crashed, &thread, thread->next_crashed))
        continue;
    if (thread)
        *out = (struct thread_crash){
            .module = thread->module,
            .place = thread->guard.instruction,
            .guard = &thread->guard,
            .is_reported = thread->call,
            .is_of_library = !thread->may_be_stopped,
            .may_hold_lock = library_call_may_hold_lock(&thread->guard, thread->module->code),
        };
    return thread;
}

/*
 * Takes a thread out of its group's count. After this, the thread must touch neither its record,
 * its group nor its module.
 */
static void unlist(struct module_thread *thread)
{
    mappings_refund(MAPPINGS_PER_THREAD);
    HOLD_LOCK(modules_mutex());
    thread->has_ended = true;
    thread->group->count--;
    if (!thread->group->is_closed) {
        list_unlink(&thread->link);
        free(thread);
    }
}

static void end_thread(void *argument)
{
    struct module_thread *thread = argument;
    struct call *call = thread->call;
    thread_data_forget_thread();
    guard_deinit(&thread->guard);
    module_env_enter(NULL, NULL);
    unlist(thread);
    if (call)
        sem_post(&call->is_over);
}

static void begin_thread(struct module_thread *thread)
{
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    fault_remove_own_signals(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    thread->guard.exit = &thread->exit;
    thread->guard.on_fault = on_fault;
    guard_init(&thread->guard);
    if (thread->may_be_stopped) {
        thread_data_dedicate();
        module_env_enter(thread->module, NULL);
    } else { /* A shared library's thread may go on to run other clients' code. */
        fp_mode_reset();
    }
    HOLD_LOCK(modules_mutex());
    thread->has_started = true;
}

/*
 * Runs the thread's destructors, and stops containing its faults. A thread of thread_group_call()
 * skips them, since it may have run the modules' global destructors already.
 */
static void leave_module(void *argument)
{
    const struct module_thread *thread = argument;
    if (!thread->call)
        thread_data_destroy_own();
    fault_contain(NULL);
}

/* The thread is guarded only within this function, however it leaves it. */
__attribute__((noinline)) static void *run_guarded(struct module_thread *thread)
{
    void *value;
    pthread_cleanup_push(leave_module, thread);
    fault_contain(&thread->guard);
    value = thread->run(thread->argument);
    pthread_cleanup_pop(true);
    return value;
}

/*
 * Runs the thread's function. If the thread is stopped and then released, getcontext() returns a
 * second time. Nobody will join the thread then, so it detaches itself.
 */
__attribute__((noinline)) static void *run_until_stopped(struct module_thread *volatile thread)
{
    getcontext(&thread->exit);
    if (atomic_load(&thread->guard.stop) == STOP_RELEASED) {
        fault_contain(NULL);
        pthread_detach(pthread_self());
        return NULL;
    }
    return run_guarded(thread);
}

static void *thread_main(void *argument)
{
    void *value;
    begin_thread(argument);
    pthread_cleanup_push(end_thread, argument);
    value = run_until_stopped(argument);
    pthread_cleanup_pop(true);
    return value;
}

static bool enlist(struct module_thread *thread)
{
    struct thread_group *group = thread->group;
    HOLD_LOCK(modules_mutex());
    const bool has_room = !group->is_closed && group->count < MAX_THREADS_PER_CLIENT &&
                          mappings_charge((uint64_t)group->count * MAPPINGS_PER_THREAD,
                                          MAPPINGS_PER_THREAD, &(struct error){ 0 }) == 0;
    if (has_room) {
        list_append(&group->threads, &thread->link);
        group->count++;
    }
    return has_room;
}

static int start(struct module_thread model, thread_creator *create, pthread_t *out,
                 const pthread_attr_t *attributes)
{
    struct module_thread *thread = malloc(sizeof *thread);
    if (thread)
        *thread = model;
    if (!thread || !enlist(thread)) {
        free(thread);
        return EAGAIN;
    }
    const int r = create(out, attributes, thread_main, thread);
    if (r != 0)
        unlist(thread);
    return r;
}

/*
 * Whether a new thread will run the client's code, and not a shared library's. A std::thread starts
 * in libstdc++, so it is judged by where the vtable of its argument is.
 */
static bool runs_own_code(const struct module_env *module, void *(*run)(void *), void *argument)
{
    Dl_info info;
    return loader_contains(module->code, (uintptr_t)run) ||
           (dladdr((void *)run, &info) && strstr(info.dli_fname, "/libstdc++.so") &&
            loader_contains(module->code, *(uintptr_t *)argument));
}

int thread_group_start(struct thread_group *group, thread_creator *create, pthread_t *out,
                       const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    /*
     * Static TLS comes out of a thread's stack, and the daemon has more of it than a program does.
     * So enlarge a stack whose size the module has set, unless it also supplies the memory.
     */
    pthread_attr_t larger;
    void *own_stack = NULL;
    size_t size = 0;
    if (attributes && pthread_attr_getstack(attributes, &own_stack, &size) == 0 && size &&
        (uintptr_t)own_stack + size == 0) {
        larger = *attributes;
        pthread_attr_setstacksize(&larger, size + STATIC_TLS_SIZE);
        attributes = &larger;
    }
    struct module_env *module = module_env_current();
    module_env_unpin();
    return start((struct module_thread){ .group = group,
                                         .module = module,
                                         .run = run,
                                         .argument = argument,
                                         .may_be_stopped = runs_own_code(module, run, argument) },
                 create, out, attributes);
}

static void *run_call(void *argument)
{
    const struct call *call = argument;
    call->run(call->argument);
    return NULL;
}

int thread_group_call(struct thread_group *group, struct module_env *module,
                      void (*run)(void *argument), void *argument, unsigned limit_s,
                      struct error *error)
{
    CLEANUP(freep) struct call *call = calloc(1, sizeof *call);
    if (!call)
        return fail_memory(error);
    call->run = run;
    call->argument = argument;
    sem_init(&call->is_over, 0, 0);
    pthread_t id;
    if (start((struct module_thread){ .group = group,
                                      .module = module,
                                      .run = run_call,
                                      .argument = call,
                                      .call = call,
                                      .may_be_stopped = true },
              pthread_create, &id, NULL) != 0)
        return fail(error, -EAGAIN, "got no thread to run on");

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += limit_s;
    const bool is_over = TEMP_FAILURE_RETRY(sem_timedwait(&call->is_over, &deadline)) == 0;
    if (is_over && !call->crashed) {
        pthread_join(id, NULL);
        return 0;
    }
    if (is_over)
        fault_describe(call->crashed, error);
    else
        error_format(error, "took over %u s", limit_s);
    call = NULL;
    return -ENOEXEC;
}

/* Walking a group's list without the lock is safe once the group is closed, as it is below. */

#define for_each_thread(thread, group)                                                             \
    for (struct module_thread * (thread) =                                                         \
             CONTAINER_OF((group)->threads.next, struct module_thread, link);                      \
         &(thread)->link != &(group)->threads;                                                     \
         (thread) = CONTAINER_OF((thread)->link.next, struct module_thread, link))

static bool is_stopped(const struct module_thread *thread)
{
    return atomic_load(&thread->guard.stop) == STOP_CONFIRMED;
}

/* Asks each thread to stop (step 1 in fault.h). Returns whether any is still to be stopped. */
static bool ask_all_to_stop(struct thread_group *group, uint64_t overdue_ns)
{
    bool is_any_left = false;
    HOLD_LOCK(modules_mutex());
    for_each_thread(thread, group) {
        if (!thread->may_be_stopped || thread->has_ended || thread->guard.fault ||
            is_stopped(thread))
            continue;
        is_any_left = true;
        if (thread->has_started)
            guard_ask_to_stop(&thread->guard, overdue_ns);
    }
    return is_any_left;
}

/*
 * Confirms the stops of the suspended threads (steps 3 and 4 in fault.h). It confirms only those
 * that were suspended before it took the shared locks, since any other may hold one.
 */
static void confirm_all(struct thread_group *group)
{
    bool is_any_suspended = false;
    for_each_thread(thread, group) {
        thread->was_suspended = guard_is_suspended(&thread->guard);
        if (thread->was_suspended &&
            library_call_may_hold_lock(&thread->guard, thread->module->code)) {
            thread->was_suspended = false;
            guard_resume(&thread->guard);
        }
        is_any_suspended |= thread->was_suspended;
    }
    if (!is_any_suspended)
        return;
    shared_locks_await();
    for_each_thread(thread, group) {
        if (thread->was_suspended)
            guard_confirm_stop(&thread->guard);
    }
    lock_waiters_wake();
}

uint32_t thread_group_count(struct thread_group *group)
{
    HOLD_LOCK(modules_mutex());
    return group->count;
}

bool thread_group_close(struct thread_group *group)
{
    pthread_mutex_lock(modules_mutex());
    group->is_closed = true;
    pthread_mutex_unlock(modules_mutex());

    const struct timespec round = timespec_of(STOP_ROUND_NS);
    const uint64_t start_ns = now_ns();
    for (uint64_t overdue_ns = 0; ask_all_to_stop(group, overdue_ns);) {
        if ((overdue_ns = now_ns() - start_ns) > STOP_LIMIT_NS)
            return false;
        nanosleep(&round, NULL);
        confirm_all(group);
    }

    /* A library's threads, such as an OpenMP team, may still be using the stack of its caller. */
    for_each_thread(thread, group) {
        if (is_stopped(thread) && library_call_is_under_way(&thread->guard, thread->module->code))
            return false;
    }

    /* Let the threads end only now that all have stopped, as one may write to another's stack. */
    uint32_t staying = thread_group_count(group);
    for_each_thread(thread, group) {
        if (is_stopped(thread)) {
            guard_release(&thread->guard);
            staying--;
        }
    }
    for (const uint64_t end = now_ns() + STOP_LIMIT_NS;
         !staying && thread_group_count(group) && now_ns() < end;)
        nanosleep(&round, NULL);
    if (thread_group_count(group))
        return false;
    list_for_each(struct module_thread, thread, &group->threads, link)
        free(thread);
    list_init(&group->threads);
    return true;
}
