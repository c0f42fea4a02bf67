/*
 * The one mechanism by which a library's threads are adopted as members. The library's own imports
 * of these functions of the C library are pointed here, and nobody else's are. So the threads that
 * it starts become members, and they give up their carriers where they would have slept.
 */
#pragma once

#include "wsrun/members/group.h"
#include "wsrun/objects/object.h"

/* The functions that adopt a library return what they have done, in words for `--verbose`. */
#define LEFT_ALONE     "leaves it alone, since "
#define LEFT_TO_OPENMP "leaves its threads to its OpenMP runtime"

/* Returns NULL if the library's threads can be adopted, and otherwise such words. */
const char *threads_obstacle(const struct object *library);

/* Points the library's imports here. It must have started no thread yet. */
void threads_adopt(const struct object *library);

/* Points all of an object's imports with that name at another address, or ends the process. */
void threads_rebind(const struct object *object, const char *name, void *address);

/* Returns the calling thread's member, and makes one if need be. */
struct member *threads_self(void);

/* Lets another member have the caller's carrier. Returns false if none is waiting for it. */
bool threads_give_way(void);

/* These stand in for sched_yield(), pthread_mutex_lock(), and pthread_cond_wait() and _signal(). */
int threads_yield(void);
int threads_lock(pthread_mutex_t *mutex);
int threads_wait(pthread_cond_t *condition, pthread_mutex_t *mutex);
int threads_signal(pthread_cond_t *condition);
