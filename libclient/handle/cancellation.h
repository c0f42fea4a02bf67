/*
 * Keeps pthread_cancel() from acting inside the library. A thread that was cancelled there would
 * leave locks held, and its calls on a stack that is gone. So the public functions disable
 * cancellation. Those that wait for a job test for it themselves, at points where they hold
 * nothing.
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

/* Disables cancellation for the rest of the enclosing block. */
#define DISABLE_CANCELLATION                                                                       \
    CLEANUP(cancellation_restore) const int cancellation_ = cancellation_disable()
