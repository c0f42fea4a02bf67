#include "libclient/borrow/stand_in.h"

static bool try_to_take(struct borrower_thread *thread)
{
    if (!atomic_load(&thread->worker) || !thread->is_outside || atomic_load(&thread->is_taken) ||
        atomic_exchange(&thread->is_taken, true))
        return false;
    sanitizer_acquire(thread);
    return true;
}

static struct borrower_thread *add_thread(struct borrower *borrower)
{
    struct worker *worker;
    if (scheduler_add_outside_worker(borrower->scheduler, &worker) < 0)
        return NULL;
    borrower->threads[worker->index].is_outside = true;
    atomic_store(&borrower->threads[worker->index].is_taken, true);
    return borrower_thread_of(borrower, worker);
}

/* A thread tries first the worker that it had last, whose memory is in its cache. */
struct borrower_thread *stand_in_take(struct borrower *borrower)
{
    static __thread uint32_t last_index;
    const uint32_t count = atomic_load(&borrower->thread_count);
    struct borrower_thread *thread = NULL;
    for (uint32_t i = 0, index = last_index; !thread && i <= count; index = i++)
        thread = try_to_take(&borrower->threads[index]) ? &borrower->threads[index] : NULL;
    if (!thread && !(thread = add_thread(borrower)))
        return NULL;
    last_index = thread->worker->index;
    thread->shared.current_task = &ws_current_task_;
    thread->outer = ws_current_task_;
    loans_map(&borrower->loans, &thread->map);
    return thread;
}

void stand_in_put_back(struct borrower_thread *thread)
{
    sanitizer_release(thread);
    atomic_store_explicit(&thread->is_taken, false, memory_order_release);
}

/* Ends the seat's loan if its holder has nothing to do, and returns whether it did. */
static bool end_idle_loan(struct borrower *borrower, uint32_t seat)
{
    if (seat == NO_SEAT || !atomic_load(&borrower->loans.seats[seat].granted))
        return false;
    struct seat_report report;
    scheduler_report(borrower->scheduler, seat, &report);
    if (report.state == SEAT_SEARCHING)
        loans_end(&borrower->loans, seat);
    return report.state == SEAT_SEARCHING;
}

/* A limit that the daemon imposes covers all of the client's callers, and its loans too. */
static bool is_over_imposed_limit(const struct borrower_thread *thread)
{
    const struct loans *loans = &thread->borrower->loans;
    const struct ring *ring = seat_map_ring(thread->map);
    return ring && ring_is_limited(ring) &&
           atomic_load(&loans->held) + atomic_load(&loans->callers) > ring_max_seats(ring);
}

/* A job that is started from a callback uses that callback's seat, so its caller is not counted. */
bool stand_in_begin(struct borrower_thread *thread)
{
    struct borrower *borrower = thread->borrower;
    struct loans *loans = &borrower->loans;
    const struct seat_map *map = loans_map(loans, &thread->map);
    thread->home = thread->outer ? NO_SEAT : seat_map_home(map);
    worker_arrive(thread->worker, thread->home);
    if (thread->outer)
        return true;
    thread->is_counted = true;
    atomic_fetch_add(&loans->callers, 1);
    end_idle_loan(borrower, thread->home);
    const uint32_t limit = atomic_load(&loans->limit);
    for (uint32_t seat = 0; seat < map->count && atomic_load(&loans->held) >= limit; seat++)
        end_idle_loan(borrower, seat);
    return (limit == map->count || atomic_load(&loans->held) < limit) &&
           !is_over_imposed_limit(thread);
}

void stand_in_end(struct borrower_thread *thread, bool will_sleep)
{
    struct loans *loans = &thread->borrower->loans;
    if (thread->is_counted)
        atomic_fetch_sub(&loans->callers, 1);
    thread->is_counted = false;
    thread->alone_ns = 0;
    if (will_sleep)
        loans_stop_skipping(loans);
    worker_depart(thread->worker);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the thread's jobs are nested. */
bool stand_in_must_give_way(struct borrower_thread *thread, enum rank rank, uint64_t now)
{
    if (!thread->is_outside || worker_is_seated(thread->worker))
        return !borrower_has_loan(thread);
    if (thread->alone_ns && now >= thread->alone_ns) {
        thread->alone_ns = 0;
        if (!worker_deque_is_empty(thread->worker))
            loans_ask(&thread->borrower->loans, rank, thread->home);
    }
    if (now < thread->give_way_ns)
        return false;
    if (!thread->outer)
        return borrower_is_crowded(thread, rank, now) || is_over_imposed_limit(thread);
    struct host_thread *outer = strand_of(thread->outer)->thread;
    return stand_in_must_give_way(CONTAINER_OF(outer, struct borrower_thread, shared), rank, now);
}
