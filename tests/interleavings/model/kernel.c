/*
 * Futexes, the clock and tallies. This file is not instrumented, so what it does between steps is
 * indivisible and orders no memory. No wait times out: a lost wake-up is a deadlock.
 */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/interleavings/model/model.h"

#define MAX_KEYS 4

static struct {
    /* What each thread is asleep on. */
    uintptr_t keys[MODEL_THREADS][MAX_KEYS];
    long clock_ns;
    unsigned clock_delay;
    bool has_waitv;
} kernel;

void kernel_reset(void)
{
    memset(&kernel, 0, sizeof kernel);
    kernel.has_waitv = model_choose(4);
}

void model_slow_clock(unsigned turns)
{
    kernel.clock_delay = turns;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    for (unsigned turns = kernel.clock_delay; turns; turns--)
        model_yield();
    *time = (struct timespec){ .tv_nsec = ++kernel.clock_ns };
    return 0;
}

/* A private wake does not reach a shared wait. */
static uintptr_t key_of(uintptr_t address, unsigned flags)
{
    return address | !(flags & FUTEX_PRIVATE_FLAG);
}

static int wake(uintptr_t key, int most)
{
    int count = 0;
    for (unsigned thread = 0; thread < MODEL_THREADS && count < most; thread++)
        for (int i = 0; i < MAX_KEYS; i++)
            if (kernel.keys[thread][i] == key) {
                memset(kernel.keys[thread], 0, sizeof kernel.keys[thread]);
                model_unpark(thread);
                count++;
            }
    return count;
}

static long refuse(int code)
{
    errno = code;
    return -1;
}

static long wait_on(const struct futex_waitv *futexes, unsigned count)
{
    expect(count <= MAX_KEYS);
    for (unsigned i = 0; i < count; i++)
        if (*(const uint32_t *)(uintptr_t)futexes[i].uaddr != futexes[i].val)
            return refuse(EAGAIN);
    if (model_choose(16) == 0)
        return 0; /* Spuriously. */
    for (unsigned i = 0; i < count; i++)
        kernel.keys[model_self()][i] = key_of(futexes[i].uaddr, futexes[i].flags);
    model_park();
    return 0;
}

static long futex(va_list arguments)
{
    const uintptr_t address = (uintptr_t)va_arg(arguments, void *);
    const unsigned operation = va_arg(arguments, unsigned);
    const unsigned value = va_arg(arguments, unsigned);
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAKE)
        return wake(key_of(address, operation), (int)value);
    return wait_on(&(struct futex_waitv){ value, address, operation, 0 }, 1);
}

static long futex_waitv(va_list arguments)
{
    const struct futex_waitv *futexes = va_arg(arguments, struct futex_waitv *);
    return wait_on(futexes, va_arg(arguments, unsigned));
}

long syscall(long number, ...)
{
    model_step();
    va_list arguments;
    va_start(arguments, number);
    const long r = number == SYS_futex                             ? futex(arguments)
                   : number == SYS_futex_waitv && kernel.has_waitv ? futex_waitv(arguments)
                                                                   : refuse(ENOSYS);
    va_end(arguments);
    return r;
}

int tally_add(int *tally)
{
    wake((uintptr_t)tally, INT_MAX);
    return ++*tally;
}

int tally_read(const int *tally)
{
    return *tally;
}

void tally_await(const int *tally, int least)
{
    while (tally_read(tally) < least) {
        kernel.keys[model_self()][0] = (uintptr_t)tally;
        model_park();
    }
}
