/* Sleeping on a word, which may be in memory that another process maps too. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "common/base/error.h"
#include "common/base/util.h"

/*
 * Sleeps if *word is `expected`. Returns 0, -ETIMEDOUT or -EINTR. The kernel always gets a
 * deadline, since without one it would restart the call after an SA_RESTART handler.
 */
static inline int futex_wait(const _Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns)
{
    const struct timespec deadline = timespec_of(deadline_ns);
    const long r = syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected, &deadline, NULL,
                           FUTEX_BITSET_MATCH_ANY);
    return r == 0 || errno == EAGAIN ? 0 : negative_errno();
}

/* Wakes every sleeper, and returns how many there were. */
static inline int futex_wake(const _Atomic uint32_t *word)
{
    return (int)syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
