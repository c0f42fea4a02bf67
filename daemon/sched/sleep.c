/*
 * Putting workers to sleep and waking them. Read README.md first: the steps are numbered there, and
 * every atomic here that doesn't say otherwise is sequentially consistent for its sake.
 */
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/sched/internal.h"

/* The lowest, so that a light load keeps to the same few CPUs. */
static uint32_t find_sleeper(const struct scheduler *scheduler, uint32_t spared)
{
    for (uint32_t word = 0; word * 64 < scheduler->seat_count; word++) {
        uint64_t bits = atomic_load(&scheduler->sleepers[word]);
        if (spared / 64 == word)
            bits &= ~bit_of(spared);
        if (bits)
            return word * 64 + (uint32_t)__builtin_ctzll(bits);
    }
    return SCHEDULER_ANY_SEAT;
}

static bool has_searcher(const struct scheduler *scheduler, uint32_t spared)
{
    for (uint32_t i = 0; i < scheduler->seat_count; i++)
        if (i != spared && atomic_load(&scheduler->seats[i].state) == SEAT_SEARCHING)
            return true;
    return false;
}

/* P4 */
void scheduler_wake(struct scheduler *scheduler, uint32_t seat)
{
    if (seat >= SCHEDULER_MAX_SEATS)
        return;
    _Atomic uint32_t *state = &scheduler->seats[seat].state;
    uint32_t expected = SEAT_ASLEEP;
    if (atomic_compare_exchange_strong(state, &expected, SEAT_SEARCHING))
        syscall(SYS_futex, state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void sleep_notify(struct scheduler *scheduler, uint32_t spared)
{
    const uint32_t sleeper = find_sleeper(scheduler, spared);              /* P2 */
    if (sleeper != SCHEDULER_ANY_SEAT && !has_searcher(scheduler, spared)) /* P3 */
        scheduler_wake(scheduler, sleeper);
}

void scheduler_notify(struct scheduler *scheduler)
{
    sleep_notify(scheduler, SCHEDULER_ANY_SEAT);
}

static void announce(const struct thread *thread, enum seat_state state)
{
    const struct outside *outside = &thread->scheduler->outside;
    outside->announce(outside->context, thread->worker.seat, state);
}

void sleep_begin_search(struct thread *thread)
{
    atomic_store(&seat_of(thread)->state, SEAT_SEARCHING);
    announce(thread, SEAT_SEARCHING);
}

void sleep_end_search(struct thread *thread)
{
    struct scheduler *scheduler = thread->scheduler;

    atomic_store(&seat_of(thread)->state, SEAT_BUSY); /* H1 */
    announce(thread, SEAT_BUSY);

    /* H2. Another searcher would inherit the duty, which saves looking everywhere. */
    if (find_sleeper(scheduler, SCHEDULER_ANY_SEAT) == SCHEDULER_ANY_SEAT ||
        has_searcher(scheduler, SCHEDULER_ANY_SEAT))
        return;
    if (worker_has_outside_work(thread))
        scheduler_notify(scheduler);
    for_each_victim(victim, scheduler)
        if (!deque_is_empty(&victim->deque))
            sleep_notify(scheduler, atomic_load_explicit(&victim->spared, memory_order_relaxed));
}

static bool has_reason_to_wake(struct thread *thread)
{
    const struct scheduler *scheduler = thread->scheduler;
    for_each_victim(victim, scheduler)
        if (!deque_is_empty(&victim->deque))
            return true;
    return worker_has_outside_work(thread) || must_step_down(thread) ||
           atomic_load(&scheduler->stopping);
}

/* Returns false if the kernel is older than 5.16, or a sandbox forbids the call. */
static bool wait_on_state_and_bells(struct seat *seat, const struct bell *bells, uint32_t count)
{
#if defined(SYS_futex_waitv) && defined(FUTEX_32)
    struct futex_waitv futexes[1 + SCHEDULER_MAX_BELLS] = {
        { SEAT_ASLEEP, (uintptr_t)&seat->state, FUTEX_32 | FUTEX_PRIVATE_FLAG, 0 },
    };
    for (uint32_t i = 0; i < count; i++)
        futexes[1 + i] =
            (struct futex_waitv){ bells[i].value, (uintptr_t)bells[i].word, FUTEX_32, 0 };
    return syscall(SYS_futex_waitv, futexes, 1 + count, 0, NULL, 0) >= 0 || errno == EAGAIN ||
           errno == EINTR || errno == EFAULT;
#else
    (void)seat, (void)bells, (void)count;
    return false;
#endif
}

void sleep_until_woken(struct thread *thread)
{
    struct scheduler *scheduler = thread->scheduler;
    struct seat *seat = seat_of(thread);
    const uint32_t index = thread->worker.seat;

    atomic_store(&seat->state, SEAT_ASLEEP); /* S1 */
    atomic_fetch_or(&scheduler->sleepers[index / 64], bit_of(index));
    announce(thread, SEAT_ASLEEP);

    if (!has_reason_to_wake(thread)) { /* S2 */
        struct bell bells[SCHEDULER_MAX_BELLS];
        const uint32_t count =
            scheduler->outside.rest(scheduler->outside.context, &thread->worker, bells);
        atomic_fetch_add_explicit(&seat->sleeps, 1, memory_order_relaxed);
        if (!thread->lacks_waitv) /* S3 */
            thread->lacks_waitv = !wait_on_state_and_bells(seat, bells, count);
        if (thread->lacks_waitv)
            syscall(SYS_futex, &seat->state, FUTEX_WAIT_PRIVATE, SEAT_ASLEEP, NULL, NULL, 0);
    }

    atomic_fetch_and(&scheduler->sleepers[index / 64], ~bit_of(index)); /* S4 */
    sleep_begin_search(thread);
}
