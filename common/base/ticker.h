/*
 * A periodic timer that any thread may start, and that one thread reads and stops. It lets a thread
 * make regular rounds while there is something to look after, and sleep at all other times.
 *
 * To start the ticker, a thread stores whatever calls for a round, and then reads `is_running`. To
 * stop it, the reader clears `is_running`, and then looks once more for anything that calls for a
 * round. All of these accesses are sequentially consistent, so one of the two threads sees the
 * other.
 */
#pragma once

#include <stdatomic.h>
#include <sys/timerfd.h>

#include "common/base/util.h"

struct ticker {
    int fd; /* A timerfd, which is readable when a tick is due. */
    uint64_t period_ns;
    _Atomic bool is_running; /* Whoever sets it starts the timer. Only the reader clears it. */
    /* Unless NULL, ticker_keep_running() calls this to wake a reader that keeps time by itself. */
    void (*wake_reader)(struct ticker *ticker);
};

static inline void ticker_set(const struct ticker *ticker, uint64_t delay_ns)
{
    const struct itimerspec times = { timespec_of(ticker->period_ns), timespec_of(delay_ns) };
    timerfd_settime(ticker->fd, 0, &times, NULL);
}

/* Makes a tick due now, and then one in every period. Safe in a signal handler. */
static inline void ticker_fire(struct ticker *ticker)
{
    atomic_store(&ticker->is_running, true);
    ticker_set(ticker, 1);
}

/* Sees to it that a tick is due within one period. It costs one load while the ticker runs. */
static inline void ticker_keep_running(struct ticker *ticker)
{
    if (atomic_load(&ticker->is_running) || atomic_exchange(&ticker->is_running, true))
        return;
    if (ticker->wake_reader)
        ticker->wake_reader(ticker);
    else
        ticker_set(ticker, ticker->period_ns);
}

static inline void ticker_stop(struct ticker *ticker)
{
    ticker_set(ticker, 0);
    atomic_store(&ticker->is_running, false);
}
