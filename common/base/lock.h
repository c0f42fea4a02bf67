/* Short ways to use a mutex. On Linux a zeroed mutex is ready for use, and needs no destroying. */
#pragma once

#include <pthread.h>

#include "common/base/util.h"

static inline void unlockp(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Takes the mutex, and releases it at the end of the enclosing block. */
#define HOLD_LOCK(mutex)                                                                           \
    CLEANUP(unlockp) pthread_mutex_t *const held_ = (mutex);                                       \
    pthread_mutex_lock(held_)

/* Blocks for as long as another thread holds the mutex. */
static inline void await_unlocked(pthread_mutex_t *mutex)
{
    HOLD_LOCK(mutex);
}
