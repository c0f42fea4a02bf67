/*
 * The threads that one client's modules start. Each has a guard, so its crash is contained. Those
 * that are still running when the client has gone are stopped, as they would be when a process
 * ends.
 *
 * A thread that a shared library starts on a module's behalf, such as one of OpenMP's pool, may go
 * on to serve other clients. So it is guarded, but is never stopped, and does not get the module's
 * locale.
 */
#pragma once

#include "common/base/list.h"
#include "daemon/faults/fault.h"
#include "daemon/faults/module_env.h"

#define MAX_THREADS_PER_CLIENT 1024

/* Every field is under modules_mutex(). */
struct thread_group {
    struct list threads;
    uint32_t count;
    bool is_closed; /* No thread may be started, and those that end stay in the list. */
};

/* The C library's pthread_create(). */
typedef int thread_creator(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void thread_group_init(struct thread_group *group);

/* Starts a thread as pthread_create() does, for the module that this thread is running. */
int thread_group_start(struct thread_group *group, thread_creator *create, pthread_t *out,
                       const pthread_attr_t *attributes, void *(*run)(void *), void *argument);

/*
 * Calls `run` on a new thread of the group, as that module's code, and waits for it to return.
 * Fails with -ENOEXEC if it crashed or took over `limit_s` seconds. The message in `error`, such as
 * "took over 10 s", leaves its subject for the caller to add.
 */
int thread_group_call(struct thread_group *group, struct module_env *module,
                      void (*run)(void *argument), void *argument, unsigned limit_s,
                      struct error *error);

uint32_t thread_group_count(struct thread_group *group);

/* Stops the group's threads, and returns whether none is left. It may block for seconds. */
bool thread_group_close(struct thread_group *group);

/* A thread that has crashed. Its group and its module are never freed. */
struct thread_crash {
    const struct module_env *module; /* The module that started the thread. */
    uintptr_t place;                 /* The instruction that crashed, or 0. */
    const struct guard *guard;
    bool is_reported;   /* thread_group_call() has reported the crash as its failure. */
    bool is_of_library; /* A shared library started it, and may need it for any client. */
    bool may_hold_lock; /* It may hold a shared library's lock. */
};

/* Takes the next crash, or returns false if none is left. Only the control thread calls this. */
bool thread_groups_next_crash(struct thread_crash *out);
