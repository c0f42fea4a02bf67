#include "libclient/borrow/run.h"

#include "common/base/futex.h"
#include "libclient/borrow/stand_in.h"

/* How many workers the caller tries to steal from between two looks at the job. */
#define STEALS_PER_ROUND 4

/* The values of borrowed_job.wait. */
enum {
    JOB_RUNNING,
    JOB_WAITED, /* Set by the caller, before it sleeps on the word. */
    JOB_DONE,   /* Set by the job's last strand, as its last touch. It hands over all writes. */
};

/* The caller may be gone as soon as it sees this. A wake at a dead address is harmless. */
static void mark_done(struct borrowed_job *job, const struct job_outcome *outcome)
{
    (void)outcome;
    sanitizer_release(&job->wait);
    if (atomic_exchange(&job->wait, JOB_DONE) == JOB_WAITED)
        futex_wake(&job->wait);
}

static bool is_done(const struct borrowed_job *job)
{
    return atomic_load(&job->wait) == JOB_DONE;
}

static struct task *find_task(struct borrower_thread *thread, struct borrowed_job *job)
{
    struct task *task = borrower_unqueue(job, NULL);
    const uint32_t count = atomic_load(&job->borrower->thread_count);
    for (uint32_t i = 0; !task && i < MIN(count, STEALS_PER_ROUND); i++) {
        thread->next_victim = thread->next_victim + 1 < count ? thread->next_victim + 1 : 0;
        struct borrower_thread *victim = &job->borrower->threads[thread->next_victim];
        if (victim != thread && atomic_load(&victim->tag) == job->tag)
            task = worker_steal_while(thread->worker, victim->worker, &victim->tag, job->tag);
    }
    return task;
}

static void run_tasks(struct worker *worker, struct task *task)
{
    for (; task; task = worker_pop(worker))
        task->run(task, worker);
}

/* Runs the job's tasks until it is done, there have been none for a while, or it must give way. */
static void help(struct borrower_thread *thread, struct borrowed_job *job, uint64_t spin_ns)
{
    for (uint64_t idle_since = 0; !is_done(job);) {
        const uint64_t now = now_ns();
        if (stand_in_must_give_way(thread, job->rank, now) ||
            (idle_since && now - idle_since > spin_ns))
            return;
        struct task *task = find_task(thread, job);
        idle_since = task ? 0 : idle_since ? idle_since : now;
        run_tasks(thread->worker, task);
    }
}

/* Sleeps until the job is done, or has waited too long for a seat. Returns whether it is done. */
static bool sleep_until_due(struct borrowed_job *job, const struct seat_map *map)
{
    BLOCKING_REGION;
    atomic_store_explicit(&job->waiter_seat, seat_map_home(map), memory_order_relaxed);
    atomic_compare_exchange_strong(&job->wait, &(uint32_t){ JOB_RUNNING }, JOB_WAITED);
    for (bool is_stalled = false; !is_stalled && !is_done(job);) {
        const uint64_t cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed);
        const uint64_t deadline = now_ns() + MOST_GIVING_WAY_NS;
        while (!is_done(job) && futex_wait(&job->wait, JOB_WAITED, deadline) != -ETIMEDOUT)
            continue;
        is_stalled = task_queue_has_task(&job->queue) && !seat_map_is_paused(map) &&
                     cpu_ns == atomic_load_explicit(&job->cpu_ns, memory_order_relaxed);
    }
    return is_done(job);
}

/* Decides how the caller starts, and returns false if all of the job is better left to the pool. */
static bool plan(struct borrower_thread *thread, struct borrowed_job *job,
                 const struct forecast *forecast, uint64_t spin_ns, uint64_t now)
{
    const struct ring *ring = seat_map_ring(thread->map);
    const bool is_crowded = borrower_is_crowded(thread, job->rank, now);
    const bool is_cold = now - thread->metered_ns > spin_ns && !job->borrower->loans.held;
    const uint64_t crowded_ns = ring ? forecast_crowded_cheap_ns(ring, job->rank, now) : 0;
    const uint64_t cheap_ns = is_crowded ? crowded_ns : is_cold ? COLD_CHEAP_NS : CHEAP_NS;
    const uint64_t expected_ns = forecast_job_ns(forecast, job_indices(&job->base), !is_crowded);
    const bool is_cheap = expected_ns && expected_ns < cheap_ns;
    job->base.expected = span_expected_pace(&job->base.span, expected_ns);
    thread->alone_ns = is_cheap ? now + 2 * cheap_ns : 0;
    thread->give_way_ns = now + 2 * crowded_ns;
    return !is_crowded || is_cheap || thread->outer;
}

/* Keeps the ring's counters, as a caller of a module's loop does. The daemon reads them. */
static void count_call(struct channel_ring *ring, uint64_t now, int change, uint64_t cpu_ns)
{
    atomic_store_explicit(&ring->last_call_ns, now, memory_order_relaxed);
    atomic_fetch_add_explicit(&ring->local_calls, (uint64_t)change, memory_order_relaxed);
    if (!cpu_ns)
        return;
    atomic_fetch_add_explicit(&ring->caller_jobs, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&ring->caller_cpu_ns, cpu_ns, memory_order_relaxed);
}

static void run_standing_in(struct borrower_thread *thread, struct borrowed_job *job,
                            const struct forecast *forecast)
{
    const struct seat_map *map = loans_map(&job->borrower->loans, &thread->counted_map);
    struct channel_ring *ring = map->session ? &map->session->ring.channel->rings[job->rank] : NULL;
    const uint64_t start = now_ns();
    if (ring)
        count_call(ring, start, 1, 0);
    const uint64_t spin_ns = borrower_update_spin(thread, start);
    thread->worked_ns = 0;
    const bool may_work = plan(thread, job, forecast, spin_ns, start) && stand_in_begin(thread);
    atomic_store_explicit(&job->caller_seat, may_work ? thread->home : NO_SEAT,
                          memory_order_relaxed);
    if (may_work) {
        run_tasks(thread->worker, &job->base.start);
        help(thread, job, spin_ns);
    } else {
        borrower_queue(job, &job->base.start);
    }

    while (!is_done(job)) {
        atomic_store_explicit(&job->caller_seat, NO_SEAT, memory_order_relaxed);
        stand_in_end(thread, true);
        if (sleep_until_due(job, thread->map))
            break;
        stand_in_begin(thread);
        thread->give_way_ns = now_ns() + SLICE_NS;
        help(thread, job, 0);
    }
    stand_in_end(thread, false);
    if (ring)
        count_call(ring, MAX(start, thread->metered_ns), -1, thread->worked_ns);
}

void borrowed_job_run(struct borrowed_job *job, struct forecast *forecast)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_get();
    job->on_end = mark_done;
    struct borrower_thread *thread = job->borrower ? stand_in_take(job->borrower) : NULL;
    if (!thread) {
        job_start(&job->base.start, NULL);
        return;
    }
    job->tag = thread->worker->index + 1;
    job->base.caller = (struct job_caller){ .seat = &job->caller_seat,
                                            .waiter_seat = &job->waiter_seat,
                                            .steals = true };
    atomic_init(&job->waiter_seat, NO_SEAT);
    run_standing_in(thread, job, forecast);
    stand_in_put_back(thread);
    sanitizer_acquire(&job->wait);
    if (forecast && !job_status(&job->base))
        forecast_learn(forecast, job_indices(&job->base),
                       atomic_load_explicit(&job->cpu_ns, memory_order_relaxed));
}
