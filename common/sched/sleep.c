/*
 * Putting workers to sleep and waking them. Read README.md first, which numbers the steps. Its
 * argument needs every atomic access here to be sequentially consistent, unless the access says
 * otherwise.
 */
#include "common/sched/internal.h"

/* How many seats P3 looks at. Missing a searcher only costs a needless wake-up. */
#define SEATS_LOOKED_AT 8

/*
 * Returns the lowest sleeping seat from `first` on, other than `skipped`; or SCHEDULER_ANY_SEAT if
 * there is none. Choosing the lowest keeps a light load on the same few CPUs.
 */
static uint32_t find_sleeper(const struct scheduler *scheduler, uint32_t first, uint32_t skipped)
{
    for (; first < scheduler->seat_count; first = (first | 63) + 1) {
        uint64_t bits = atomic_load(&scheduler->sleepers[first / 64]) & -bit_of(first);
        if (skipped / 64 == first / 64)
            bits &= ~bit_of(skipped);
        if (bits)
            return first / 64 * 64 + (uint32_t)__builtin_ctzll(bits);
    }
    return SCHEDULER_ANY_SEAT;
}

/* Whether the seat is searching. Given `counts_on_it`, it also marks the seat as counted on. */
static bool is_searching(struct seat *seat, bool counts_on_it)
{
    uint32_t state = atomic_load(&seat->state);
    if (state == SEAT_SEARCHING &&
        (!counts_on_it || atomic_compare_exchange_strong(&seat->state, &state, SEAT_COUNTED_ON)))
        return true;
    return state == SEAT_COUNTED_ON;
}

/*
 * Whether one of the few seats just below `sleeper` is searching (step P3). Seats are woken from
 * the lowest up, so those are the ones that were woken last.
 */
static bool has_searcher(const struct scheduler *scheduler, uint32_t sleeper, uint32_t skipped,
                         bool counts_on_it)
{
    const uint32_t count = scheduler->seat_count;
    for (uint32_t i = 1, seat = sleeper; i < count && i <= SEATS_LOOKED_AT; i++) {
        seat = (seat ? seat : count) - 1;
        if (seat != skipped && is_searching(&scheduler->seats[seat], counts_on_it))
            return true;
    }
    return false;
}

/* P4 */
static bool wake(struct seat *seat)
{
    uint32_t expected = SEAT_ASLEEP;
    if (!atomic_compare_exchange_strong(&seat->state, &expected, SEAT_WAKING))
        return false;
    syscall(SYS_futex, &seat->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    return true;
}

/* A thread may have been stopped for good inside wake(), after it changed the state. */
void sleep_finish_wake_ups(struct scheduler *scheduler)
{
    for (uint32_t i = 0; i < scheduler->seat_count; i++)
        if (atomic_load(&scheduler->seats[i].state) == SEAT_WAKING)
            syscall(SYS_futex, &scheduler->seats[i].state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void scheduler_wake(struct scheduler *scheduler, uint32_t seat)
{
    if (seat >= SCHEDULER_MAX_SEATS)
        return;
    if (!scheduler->loans)
        wake(&scheduler->seats[seat]);
    else if (atomic_load(&scheduler->seats[seat].state) == SEAT_ASLEEP)
        scheduler->loans->interrupt(scheduler->source.context, seat);
}

void scheduler_notify(struct scheduler *scheduler)
{
    const uint32_t any = SCHEDULER_ANY_SEAT, sleeper = find_sleeper(scheduler, 0, any); /* P2 */
    if (sleeper == any || has_searcher(scheduler, sleeper, any, true))                  /* P3 */
        return;
    if (scheduler->loans)
        scheduler->loans->ask(scheduler->source.context, NULL, any);
    else
        wake(&scheduler->seats[sleeper]);
}

/* Each worker may have one wake-up under way, so the number that are awake can keep doubling. */
void sleep_notify(struct thread *thread, uint32_t skipped)
{
    struct scheduler *scheduler = thread->scheduler;
    uint32_t sleeper = find_sleeper(scheduler, 0, skipped); /* P2 */
    if (sleeper == SCHEDULER_ANY_SEAT || has_searcher(scheduler, sleeper, skipped, true) ||
        atomic_load(&scheduler->seats[thread->woken].state) == SEAT_WAKING) /* P3 */
        return;
    if (scheduler->loans) {
        scheduler->loans->ask(scheduler->source.context, &thread->worker, skipped);
        return;
    }
    while (sleeper != SCHEDULER_ANY_SEAT && !wake(&scheduler->seats[sleeper]))
        sleeper = find_sleeper(scheduler, sleeper + 1, skipped);
    if (sleeper != SCHEDULER_ANY_SEAT)
        thread->woken = sleeper;
}

static void announce(const struct thread *thread, enum seat_state state)
{
    const struct task_source *source = &thread->scheduler->source;
    source->announce(source->context, thread->worker.seat, state);
}

void sleep_begin_search(struct thread *thread)
{
    atomic_store(&seat_of(thread)->state, SEAT_SEARCHING);
    announce(thread, SEAT_SEARCHING);
}

void sleep_end_search(struct thread *thread)
{
    const bool was_counted_on =
        atomic_exchange(&seat_of(thread)->state, SEAT_BUSY) == SEAT_COUNTED_ON; /* H1 */
    announce(thread, SEAT_BUSY);
    sleep_hand_on(thread, was_counted_on);
}

/* If another seat is searching, it takes over the duty to look everywhere. */
void sleep_hand_on(struct thread *thread, bool was_counted_on)
{
    struct scheduler *scheduler = thread->scheduler;
    const uint32_t any = SCHEDULER_ANY_SEAT, sleeper = find_sleeper(scheduler, 0, any);
    if (sleeper == any || has_searcher(scheduler, sleeper, any, was_counted_on))
        return;
    if (source_has_work(thread))
        sleep_notify(thread, any);
    if (!was_counted_on)
        return;
    for_each_victim(victim, scheduler)
        if (!deque_is_empty(&victim->deque))
            sleep_notify(thread, atomic_load(&victim->skipped));
}

bool scheduler_seat_has_surplus(const struct scheduler *scheduler, uint32_t seat)
{
    return atomic_load(&scheduler->seats[seat].guests) ||
           seat >= atomic_load(&scheduler->seat_count);
}

bool must_step_down(const struct thread *thread)
{
    return scheduler_seat_has_surplus(thread->scheduler, thread->worker.seat);
}

bool sleep_has_work(struct thread *thread)
{
    const struct scheduler *scheduler = thread->scheduler;
    for_each_victim(victim, scheduler)
        if (!deque_is_empty(&victim->deque))
            return true;
    return source_has_work(thread);
}

static bool must_leave(const struct thread *thread)
{
    return must_step_down(thread) || atomic_load(&thread->scheduler->stopping);
}

/* Steps S2 and S3. */
static void look_and_sleep(struct thread *thread)
{
    if (sleep_has_work(thread) || must_leave(thread))
        return;
    const struct task_source *source = &thread->scheduler->source;
    struct seat *seat = seat_of(thread);
    struct wake_word wake_words[MAX_WAKE_WORDS];
    const uint32_t count = source->release(source->context, &thread->worker, wake_words);
    atomic_fetch_add_explicit(&seat->sleeps, 1, memory_order_relaxed);
    if (!thread->lacks_waitv)
        thread->lacks_waitv = !futex_wait_any((struct wake_word){ &seat->state, SEAT_ASLEEP }, true,
                                              wake_words, count);
    if (thread->lacks_waitv)
        syscall(SYS_futex, &seat->state, FUTEX_WAIT_PRIVATE, SEAT_ASLEEP, NULL, NULL, 0);
}

/* Takes the place of those two steps on a borrowed seat. See docs/loans.md. */
static void give_back_and_sleep(struct thread *thread)
{
    const struct loan_calls *loans = thread->scheduler->loans;
    void *context = thread->scheduler->source.context;
    loans->give_back(context, &thread->worker); /* R1 */
    if (sleep_has_work(thread))                 /* R2 */
        loans->ask(context, &thread->worker, SCHEDULER_ANY_SEAT);
    if (must_leave(thread))
        loans->interrupt(context, thread->worker.seat);
    loans->await(context, &thread->worker); /* R3 */
}

void sleep_until_woken(struct thread *thread)
{
    struct scheduler *scheduler = thread->scheduler;
    struct seat *seat = seat_of(thread);
    const uint32_t index = thread->worker.seat;

    atomic_store(&seat->state, SEAT_ASLEEP); /* S1 */
    atomic_fetch_or(&scheduler->sleepers[index / 64], bit_of(index));
    announce(thread, SEAT_ASLEEP);

    (scheduler->loans ? give_back_and_sleep : look_and_sleep)(thread);

    atomic_fetch_and(&scheduler->sleepers[index / 64], ~bit_of(index)); /* S4 */
    atomic_store(&seat->state, SEAT_COUNTED_ON);
    announce(thread, SEAT_SEARCHING);
}
