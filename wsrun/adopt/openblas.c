/* This file uses only OpenBLAS's public functions, since Python's wheels may hide all others. */
#include "wsrun/adopt/openblas.h"

#include <dlfcn.h>
#include <stdio.h>

#include "proto/wire/paths.h"
#include "wsrun/adopt/copies.h"
#include "wsrun/adopt/openblas_openmp.h"
#include "wsrun/adopt/threads.h"
#include "wsrun/base/report.h"
#include "wsrun/members/ready.h"
#include "wsrun/members/watchdog.h"

#define NAME_SIZE 64

typedef void constructor_function(int argc, char **argv, char **envp);

/* One copy of the library. */
struct copy {
    /* These are the library's own. They are set before its constructors run. */
    const char *path;
    constructor_function *construct;
    void (*destroy)(void);
    int (*get)(void);
    void (*set)(int count);
    int (*set_local)(int count);

    /* The count that the program has set, while the library has a lower one; or 0. Under `lock`. */
    int lowered_from;
    bool is_dynamic; /* Whether the count may be lowered. It is set under `lock`. */
    /*
     * Whether the library has its threads. It ends them at fork() and at exit, and setting the
     * count would start them again. This is cleared under `lock`.
     */
    _Atomic bool has_threads;
    _Atomic bool is_stopping;  /* Whether it may be waking its threads only to end them. */
    _Atomic uint32_t starters; /* How many threads may be starting them again. */
};

static struct copy copies[MOST_COPIES];
static _Atomic size_t copy_count; /* The thread that is loading objects raises it. */

/* It is recursive, since the library's functions may call one another through this file. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* The group that has last woken any copy's threads. It is only a hint, so it is relaxed. */
static _Atomic(struct member_group *) last_caller;

static bool has_fixed_count(void)
{
    const char *choice = paths_getenv("WSD_OPENBLAS_THREADS");
    if (choice && strcmp(choice, "fixed") != 0 && strcmp(choice, "dynamic") != 0)
        report_fatal("WSD_OPENBLAS_THREADS is '%s'; it may be dynamic, fixed, or unset", choice);
    return choice && strcmp(choice, "fixed") == 0;
}

static int get_count(struct copy *copy)
{
    HOLD_LOCK(&lock);
    return copy->lowered_from ? copy->lowered_from : copy->get();
}

/* A call that is under way has read the count already, so it is not disturbed. */
static void fit_count(struct copy *copy, uint32_t seats)
{
    HOLD_LOCK(&lock);
    if (!copy->is_dynamic || !atomic_load(&copy->has_threads))
        return;
    const int wanted = get_count(copy);
    const int count = (int)MIN((uint32_t)wanted, seats);
    if (count != copy->get())
        copy->set(count);
    copy->lowered_from = count < wanted ? wanted : 0;
}

/* The watchdog must not wait here. A thread that forks holds the lock, and may need its help. */
static void fit_all_counts(void)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    for (size_t i = 0; i < atomic_load(&copy_count); i++)
        if (!atomic_load(&copies[i].starters))
            fit_count(&copies[i], watchdog_free_seats());
    pthread_mutex_unlock(&lock);
}

/* Returns the count that the program had set before. */
static int set_count(struct copy *copy, int count, bool is_local)
{
    HOLD_LOCK(&lock);
    const int before = get_count(copy);
    if (is_local)
        copy->set_local(count);
    /* If that has come back through this file, the count has been lowered again. */
    copy->set(count);
    copy->lowered_from = 0;
    atomic_store(&copy->has_threads, true);
    const uint32_t most = watchdog_most_seats();
    fit_count(copy, MIN(most, watchdog_free_seats()));
    return before;
}

/* A count that stayed at 1 would never wake a thread again, and so never be raised. */
static void prepare_to_stop(struct copy *copy)
{
    HOLD_LOCK(&lock);
    fit_count(copy, watchdog_most_seats());
    atomic_store(&copy->has_threads, false);
    atomic_store(&copy->is_stopping, true);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < atomic_load(&copy_count); i++)
        prepare_to_stop(&copies[i]);
}

static void end_stopping(void)
{
    for (size_t i = 0; i < atomic_load(&copy_count); i++)
        atomic_store(&copies[i].is_stopping, false);
}

static void after_fork_in_parent(void)
{
    end_stopping();
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    end_stopping();
    for (size_t i = 0; i < atomic_load(&copy_count); i++)
        atomic_store(&copies[i].starters, 0);
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    atomic_store_explicit(&last_caller, NULL, memory_order_relaxed);
}

/*
 * The handlers for fork() are registered after each copy's own, so that they run before it. The
 * copy is kept loaded, since the watchdog calls it.
 */
static void construct(struct copy *copy, int argc, char **argv, char **envp)
{
    copy->construct(argc, argv, envp);
    KEEP_ERRNO;
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    dlopen(copy->path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    HOLD_LOCK(&lock);
    copy->is_dynamic = !has_fixed_count();
    atomic_store(&copy->has_threads, true);
    fit_count(copy, watchdog_free_seats());
}

static void destroy(struct copy *copy)
{
    prepare_to_stop(copy);
    copy->destroy();
}

/* A caller that is in a team has no seats to spare, and would spin on the carrier that it has. */
static int wake_thread(struct copy *copy, pthread_cond_t *condition)
{
    struct member *self = threads_self();
    const bool is_call = !atomic_load(&copy->is_stopping);
    if (is_call && !atomic_load(&copy->has_threads))
        atomic_store(&copy->has_threads, true);
    if (is_call && !member_is_engaged(self))
        group_begin_call(self->group, copy);
    else
        ready_send_home(self->group);
    if (atomic_load_explicit(&last_caller, memory_order_relaxed) != self->group)
        atomic_store_explicit(&last_caller, self->group, memory_order_relaxed);
    return threads_signal(condition);
}

/* The mutex is let go while the thread moves, since its caller may want it meanwhile. */
static int await_call(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    const int r = threads_wait(condition, mutex);
    struct member *self = current_member;
    struct member_group *caller = atomic_load_explicit(&last_caller, memory_order_relaxed);
    if (r != 0 || !self || !self->is_adopted || !caller ||
        (self->is_fiber && self->group == caller && !member_needs_seat(self)))
        return r;
    pthread_mutex_unlock(mutex);
    member_follow(self, caller);
    return pthread_mutex_lock(mutex);
}

/* The mutex for which this thread is one of a copy's starters, if it is. */
static __thread struct {
    struct copy *copy;
    const pthread_mutex_t *mutex;
} starting;

/*
 * After fork(), several callers may queue for a mutex in order to start the threads again. Each of
 * them frees the buffers beyond the count, so that must not fall until the last has let go.
 */
static int lock_mutex(struct copy *copy, pthread_mutex_t *mutex)
{
    if (!atomic_load(&copy->has_threads) && !starting.copy &&
        !(current_member && current_member->is_adopted)) {
        starting.copy = copy;
        starting.mutex = mutex;
        atomic_fetch_add(&copy->starters, 1);
    }
    return threads_lock(mutex);
}

static int unlock_mutex(pthread_mutex_t *mutex)
{
    if (starting.copy && starting.mutex == mutex) {
        atomic_fetch_sub(&starting.copy->starters, 1);
        starting.copy = NULL;
    }
    return pthread_mutex_unlock(mutex);
}

/* With this value, an idle thread waits for its condition variable at once. */
static const char *get_variable(const char *name)
{
    return strcmp(name, "OPENBLAS_THREAD_TIMEOUT") == 0 ? "4" : getenv(name);
}

#define DEFINE_STAND_INS(n)                                                                        \
    static void construct_##n(int argc, char **argv, char **envp)                                  \
    {                                                                                              \
        construct(&copies[n], argc, argv, envp);                                                   \
    }                                                                                              \
    static void destroy_##n(void)                                                                  \
    {                                                                                              \
        destroy(&copies[n]);                                                                       \
    }                                                                                              \
    static int wake_##n(pthread_cond_t *condition)                                                 \
    {                                                                                              \
        return wake_thread(&copies[n], condition);                                                 \
    }                                                                                              \
    static int lock_##n(pthread_mutex_t *mutex)                                                    \
    {                                                                                              \
        return lock_mutex(&copies[n], mutex);                                                      \
    }                                                                                              \
    static int get_##n(void)                                                                       \
    {                                                                                              \
        return get_count(&copies[n]);                                                              \
    }                                                                                              \
    static void set_##n(int count)                                                                 \
    {                                                                                              \
        set_count(&copies[n], count, false);                                                       \
    }                                                                                              \
    static void set_fortran_##n(const int *count)                                                  \
    {                                                                                              \
        set_count(&copies[n], *count, false);                                                      \
    }                                                                                              \
    static int set_local_##n(int count)                                                            \
    {                                                                                              \
        return set_count(&copies[n], count, true);                                                 \
    }
FOR_EACH_COPY(DEFINE_STAND_INS)

#define LIST_STAND_INS(n)                                                                          \
    { construct_##n, destroy_##n, wake_##n,        lock_##n,                                       \
      get_##n,       set_##n,     set_fortran_##n, set_local_##n },
static const struct stand_ins {
    void *construct, *destroy, *wake, *lock, *get, *set, *set_fortran, *set_local;
} stand_ins[MOST_COPIES] = { FOR_EACH_COPY(LIST_STAND_INS) };

/*
 * Returns the address of a function, and its name in this copy; or NULL. A build may put "scipy_"
 * before the public names, or "64_" after them.
 */
static void *find_function(const struct object *library, const char *plain,
                           char name[static NAME_SIZE])
{
    void *address = NULL;
    for (int form = 0; form < 4 && !address; form++) {
        snprintf(name, NAME_SIZE, "%s%s%s", form & 1 ? "scipy_" : "", plain, form & 2 ? "64_" : "");
        address = object_find(library, name, NULL);
    }
    return address;
}

/* Has all callers of one of the library's functions call another, if the library has it. */
static int redirect(const struct scope *scope, const struct object *library, const char *plain,
                    void *stand_in)
{
    char name[NAME_SIZE];
    return find_function(library, plain, name) ? scope_redefine(scope, library, name, stand_in) : 0;
}

/* The innermost function that sets the count is taken, since the others may call it by its name. */
static bool find_functions(const struct object *library, struct copy *copy)
{
    char name[NAME_SIZE];
    *copy = (struct copy){ .path = library->path };
    copy->get = find_function(library, "openblas_get_num_threads", name);
    copy->set_local = find_function(library, "openblas_set_num_threads_local", name);
    copy->set = find_function(library, "goto_set_num_threads", name);
    if (!copy->set)
        copy->set = find_function(library, "openblas_set_num_threads", name);
    return copy->get && copy->set;
}

/* Until the constructor has been replaced, the stand-ins only pass their calls on. */
static bool redirect_all(const struct scope *scope, const struct object *library,
                         const struct stand_ins *own)
{
    return redirect(scope, library, "openblas_get_num_threads", own->get) == 0 &&
           redirect(scope, library, "openblas_get_num_threads_", own->get) == 0 &&
           redirect(scope, library, "goto_set_num_threads", own->set) == 0 &&
           redirect(scope, library, "openblas_set_num_threads", own->set) == 0 &&
           redirect(scope, library, "openblas_set_num_threads_", own->set_fortran) == 0 &&
           redirect(scope, library, "openblas_set_num_threads_local", own->set_local) == 0;
}

static const char *adopt_threads(const struct scope *scope, const struct object *library)
{
    const size_t number = atomic_load(&copy_count);
    struct import constructor, destructor;
    const char *obstacle = threads_obstacle(library);
    if (obstacle)
        return obstacle;
    if (number == MOST_COPIES)
        return LEFT_ALONE "the process has too many copies of it";
    struct copy *copy = &copies[number];
    if (!find_functions(library, copy) || !object_last_constructor(library, &constructor) ||
        !object_first_destructor(library, &destructor))
        return LEFT_ALONE "it does not have the usual functions";
    copy->construct = *constructor.place;
    copy->destroy = *destructor.place;
    const struct stand_ins *own = &stand_ins[number];
    atomic_store(&copy_count, number + 1);
    if (!redirect_all(scope, library, own) ||
        object_rebind(library, &destructor, own->destroy) < 0 ||
        object_rebind(library, &constructor, own->construct) < 0)
        return LEFT_ALONE "its tables cannot be written";

    threads_adopt(library);
    threads_rebind(library, "pthread_cond_signal", own->wake);
    threads_rebind(library, "pthread_cond_wait", await_call);
    threads_rebind(library, "pthread_mutex_lock", own->lock);
    threads_rebind(library, "pthread_mutex_unlock", unlock_mutex);
    threads_rebind(library, "getenv", get_variable);
    /* It would warn of calls from teams, since wsrun's runtime always satisfies this import. */
    threads_rebind(library, "omp_in_parallel", NULL);
    watchdog_listen(fit_all_counts);
    return has_fixed_count() ? "adopts its threads"
                             : "adopts its threads, and uses only as many as there are seats";
}

const char *openblas_adopt(const struct scope *scope, const struct object *library)
{
    if (!openblas_uses_openmp(library))
        return adopt_threads(scope, library);
    return has_fixed_count() ? LEFT_TO_OPENMP : openblas_openmp_adopt(scope, library);
}
