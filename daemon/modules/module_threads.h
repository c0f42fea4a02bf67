/*
 * The threads that one client's modules start. Each has a guard, so its crash is contained, and
 * those that are still there when the client has gone are stopped, as the end of a process would.
 *
 * A thread that a shared library starts on a module's behalf, such as one of OpenMP's pool, may go
 * on to serve other clients. So it is guarded, but never stopped, and does not get the
 * module's locale.
 */
#pragma once

#include "common/base/list.h"
#include "daemon/faults/fault.h"
#include "daemon/faults/module_env.h"

#define MAX_THREADS_PER_CLIENT 1024

/* All of it is under modules_mutex(). */
struct thread_group {
    struct list threads;
    uint32_t count;
    bool is_closed; /* No thread may be started, and those that end stay in the list. */
};

/* The C library's pthread_create(). */
typedef int thread_creator(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void thread_group_init(struct thread_group *group);

/* As pthread_create(), for the module that this thread is running. */
int thread_group_start(struct thread_group *group, thread_creator *create, pthread_t *out,
                       const pthread_attr_t *attributes, void *(*run)(void *), void *argument);

/*
 * Calls `run` on a new thread of the group, as that module's code, and waits for it to return.
 * -ENOEXEC: it crashed or took over `limit_s`, which `error` says in words that lack a subject.
 */
int thread_group_call(struct thread_group *group, struct module_env *module,
                      void (*run)(void *argument), void *argument, unsigned limit_s,
                      struct error *error);

uint32_t thread_group_count(struct thread_group *group);

/* Stops the group's threads, and returns whether none is left. It may block for seconds. */
bool thread_group_close(struct thread_group *group);

/* A thread that has crashed. Its group and its module are never freed. */
struct thread_crash {
    const struct module_env *module; /* The one that started it. */
    uintptr_t place;                 /* The instruction that crashed, or 0. */
    int fault;
    bool is_reported;   /* thread_group_call() has failed with it. */
    bool is_librarys;   /* A shared library started it, and may need it for any client. */
    bool may_hold_lock; /* That of a shared library. */
};

/* For the control thread. Returns false if no crash is left that it has not been given. */
bool thread_groups_next_crash(struct thread_crash *out);
