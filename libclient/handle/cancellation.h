/*
 * A thread that was cancelled inside the library would leave its locks held, and its jobs' records
 * on a stack that is gone. So every call disables cancellation. Those that wait for a job act on it
 * themselves, at points where they hold nothing.
 */
#pragma once

#include <pthread.h>

#include "common/base/util.h"

static inline int cancellation_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void cancellation_restore(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

/* For the rest of the enclosing block. */
#define DISABLE_CANCELLATION                                                                       \
    CLEANUP(cancellation_restore) const int cancellation_ = cancellation_disable()
