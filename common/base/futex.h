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

/* The most words that futex_wait_any() takes beside its first. */
#define MAX_WAKE_WORDS 31

/* A futex with its expected value. */
struct wake_word {
    const _Atomic uint32_t *word;
    uint32_t value;
};

/*
 * Sleeps on `first`, which is private to this process if `is_private`, and on `count` shared words
 * at once. Returns false if it cannot, because the kernel is older than 5.16 or a sandbox forbids
 * the call.
 */
static inline bool futex_wait_any(struct wake_word first, bool is_private,
                                  const struct wake_word *others, uint32_t count)
{
#if defined(SYS_futex_waitv) && defined(FUTEX_32)
    struct futex_waitv futexes[1 + MAX_WAKE_WORDS] = {
        { first.value, (uintptr_t)first.word, FUTEX_32 | (is_private ? FUTEX_PRIVATE_FLAG : 0), 0 },
    };
    for (uint32_t i = 0; i < count; i++)
        futexes[1 + i] =
            (struct futex_waitv){ others[i].value, (uintptr_t)others[i].word, FUTEX_32, 0 };
    return syscall(SYS_futex_waitv, futexes, 1 + count, 0, NULL, 0) >= 0 || errno == EAGAIN ||
           errno == EINTR || errno == EFAULT;
#else
    (void)first, (void)is_private, (void)others, (void)count;
    return false;
#endif
}
