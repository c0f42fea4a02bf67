/*
 * common/runtime/host.h says when the runtime makes each of these calls. A job gives up a seat in
 * the same two ways as in the daemon. Between callbacks, its strand goes to the job's queue. Inside
 * one, the thread is *paused*: a spare gets the seat, and it is the spare that gives the loan back.
 */
#include "libclient/borrow/borrowed_host.h"

#include "libclient/borrow/stand_in.h"

static struct borrower_thread *thread_of(struct host_thread *shared)
{
    struct borrower_thread *thread = CONTAINER_OF(shared, struct borrower_thread, shared);
    borrower_exit_if_forked(thread->borrower);
    return thread;
}

static int check_cancelled(void *context)
{
    const struct borrowed_job *job = context;
    return job->limit_ns != NO_DEADLINE && now_ns() >= job->limit_ns ? -ETIME : 0;
}

static void reset_thread(void *context)
{
    const struct borrowed_job *job = context;
    borrower_exit_if_forked(job->borrower);
    fp_mode_set(job->fp_mode);
}

static void finish(void *context, struct job_outcome *outcome)
{
    struct borrowed_job *job = context;
    borrower_forget(job);
    outcome->cpu_ns = atomic_load_explicit(&job->cpu_ns, memory_order_relaxed);
    job->on_end(job, outcome);
}

static void queue(void *job, struct task *task)
{
    borrower_queue(job, task);
}

static bool is_standing_in(const struct borrower_thread *thread)
{
    return thread->is_outside && !worker_is_seated(thread->worker);
}

/* The daemon weighs a loan by its rank, so one that has long served another rank is ended. */
static void check_rank(struct borrower_thread *thread, uint64_t now)
{
    if (is_standing_in(thread))
        return;
    struct loans *loans = &thread->borrower->loans;
    const uint32_t granted = atomic_load(&loans->seats[thread->worker->seat].granted);
    if (!granted || granted & LOAN_IS_OWN || loan_rank(granted) == thread->job->rank)
        thread->fitted_ns = now;
    else if (now > thread->fitted_ns + SLICE_NS)
        loans_end(loans, thread->worker->seat);
}

static void note_forks(struct borrower_thread *thread)
{
    _Atomic uint32_t *has_forks = &thread->map->table->has_forks;
    if (!atomic_load(has_forks))
        atomic_store(has_forks, 1);
    if (thread->alone_ns)
        ticker_keep_running(&thread->borrower->ticker);
}

void borrowed_note_forks(const ws_task *task)
{
    note_forks(thread_of(strand_of(task)->thread));
}

static struct host_thread *enter(void *context, struct worker *worker, uint64_t now)
{
    struct borrowed_job *job = context;
    struct borrower_thread *thread = worker->context;
    if (thread->depth++ == 0) {
        thread->job = job;
        thread->metered_ns = now;
        if (atomic_load_explicit(&thread->tag, memory_order_relaxed) != job->tag)
            atomic_store(&thread->tag, job->tag);
        check_rank(thread, now);
        if (job->base.routine->kind != KIND_LOOP || job->base.routine->entry.nested)
            note_forks(thread);
    }
    fp_mode_set(job->fp_mode);
    return &thread->shared;
}

static void leave(struct host_thread *shared)
{
    thread_of(shared)->depth--;
}

static uint64_t read_meter(struct host_thread *shared, uint64_t callbacks, uint64_t now)
{
    (void)callbacks;
    struct borrower_thread *thread = thread_of(shared);
    const uint64_t since = MIN(thread->metered_ns, now);
    thread->metered_ns = now;
    thread->worked_ns += now - since;
    return now - since;
}

static void charge(void *context, uint64_t ns)
{
    atomic_fetch_add_explicit(&((struct borrowed_job *)context)->cpu_ns, ns, memory_order_relaxed);
}

/* Follow-ups take the program's own memory, so they have no limit. */
static int report_follow_ups(void *job, int32_t change)
{
    (void)job, (void)change;
    return 0;
}

static bool is_crowded(void *context, uint64_t now)
{
    const struct borrowed_job *job = context;
    const struct borrower_thread *thread = thread_of(strand_of(ws_current_task_)->thread);
    return thread->alone_ns || borrower_is_crowded(thread, job->rank, now);
}

/*
 * Work of a higher rank gets a seat by waking its lender, which shares this thread's CPU. The
 * kernel often lets a running thread finish its time slice first, so this offers it the CPU after
 * each chunk. A yield also favours every other program on the CPU, so the thread makes one only if
 * a rank that is busy has been told to wake this lender.
 */
static void let_lender_run(const struct borrower_thread *thread, uint64_t now)
{
    const struct pool_status *status = seat_map_status(thread->map);
    const uint32_t seat = thread->worker->seat;
    if (thread->is_outside || !status || seat >= thread->map->count)
        return;
    for (enum rank rank = ring_served_rank(seat_map_ring(thread->map), thread->job->rank);
         rank + 1 < RANK_COUNT && pool_status_is_outranked(status, rank, now); rank++) {
        if (pool_status_is_lent_below(status, rank + 1, thread->map->pool_seats[seat])) {
            worker_yield_cpu(thread->worker);
            return;
        }
    }
}

static bool should_requeue(struct host_thread *shared, bool is_slice_over, uint64_t now)
{
    struct borrower_thread *thread = thread_of(shared);
    const struct borrower *borrower = thread->borrower;
    const enum rank rank = thread->job->rank;
    if (is_slice_over)
        check_rank(thread, now);
    let_lender_run(thread, now);
    if (stand_in_must_give_way(thread, rank, now))
        return true;
    /* An outside worker takes no other job's tasks, so it has no reason to yield to one. */
    if (thread->is_outside)
        return false;
    /* In the middle of a slice, only jobs of a higher rank count. */
    const uint32_t ranks = atomic_load_explicit(&borrower->ready_ranks, memory_order_relaxed);
    return is_slice_over ? ranks || task_queue_has_task(&borrower->paused) ||
                               worker_is_surplus(thread->worker)
                         : ranks >> (rank + 1);
}

static void ask_to_yield(struct borrower_thread *thread)
{
    atomic_store_explicit(&thread->shared.is_yield_requested, true, memory_order_relaxed);
    atomic_store_explicit(&thread->worker->fill, FILL_LOW, memory_order_relaxed);
}

/* Gives up the thread's seat, or its place as a caller. Returns false if there is no spare. */
static bool leave_seat(struct borrower_thread *thread)
{
    if (!thread->is_outside)
        return worker_leave_seat(thread->worker, NULL, NULL);
    stand_in_end(thread, true);
    if (thread->outer)
        ws_blocking_begin(thread->outer);
    return true;
}

static void return_to_seat(struct borrower_thread *thread)
{
    if (thread->outer)
        ws_blocking_end(thread->outer);
    if (thread->is_outside)
        stand_in_begin(thread);
    else
        worker_return_to_seat(thread->worker);
}

static bool is_surplus(const struct borrower_thread *thread)
{
    return !is_standing_in(thread) && worker_is_surplus(thread->worker);
}

static void set_blocked(struct host_thread *shared, bool is_blocked)
{
    struct borrower_thread *thread = thread_of(shared);
    if (is_blocked && thread->wait_depth++ == 0) {
        charge(thread->job, read_meter(shared, 0, now_ns()));
        leave_seat(thread);
    } else if (!is_blocked && --thread->wait_depth == 0) {
        return_to_seat(thread);
        thread->metered_ns = now_ns();
        /* A guest has until the monitor's next round, as the holder's task may end by then. */
        if (is_surplus(thread))
            ticker_keep_running(&thread->borrower->ticker);
        else if (stand_in_must_give_way(thread, thread->job->rank, thread->metered_ns))
            ask_to_yield(thread);
    }
}

/* The task that stands for a paused thread. The worker that takes it hands that thread its seat. */
static void resume(struct task *task, struct worker *worker)
{
    worker_hand_seat_to(worker, CONTAINER_OF(task, struct borrower_thread, resume)->worker);
}

/*
 * Whether a paused thread should wait once more. Its wait is bounded, since it may hold a lock that
 * every seat's holder is waiting for. But a limit that the daemon imposes should hold, so under one
 * the thread waits for longer if some holder has shown since `answers` that it is not stuck.
 */
static bool should_wait_on(const struct borrower_thread *thread, uint32_t answers,
                           uint64_t since_ns)
{
    const struct ring *ring = seat_map_ring(thread->map);
    return ring &&
           (ring_is_paused(ring) ||
            (ring_is_limited(ring) && now_ns() - since_ns < SECOND &&
             answers != atomic_load_explicit(&thread->borrower->answers, memory_order_relaxed)));
}

/* Sleeps until the thread is handed a seat, or has waited for too long. Returns whether it has one.
 */
static bool await_seat(struct borrower_thread *thread)
{
    struct borrower *borrower = thread->borrower;
    thread->resume.run = resume;
    task_queue_push(&borrower->paused, &thread->resume);
    scheduler_notify(borrower->scheduler);
    const uint64_t start = now_ns();
    for (bool waits = true; waits;) {
        const uint32_t answers = atomic_load_explicit(&borrower->answers, memory_order_relaxed);
        if (worker_await_seat(thread->worker, now_ns() + MOST_GIVING_WAY_NS))
            return true;
        if ((waits = should_wait_on(thread, answers, start)) && !seat_map_is_paused(thread->map))
            ticker_keep_running(&borrower->ticker); /* The monitor then asks the holders again. */
    }
    return !task_queue_remove(&borrower->paused, &thread->resume) &&
           worker_await_seat(thread->worker, NO_DEADLINE);
}

/* A thread cannot pause in a blocking region, nor in a job that another callback has started. */
static void yield_in_callback(struct host_thread *shared)
{
    struct borrower_thread *thread = thread_of(shared);
    const uint64_t now = now_ns();
    atomic_store_explicit(&shared->is_yield_requested, false, memory_order_relaxed);
    if (thread->wait_depth || thread->outer)
        return;
    check_rank(thread, now);
    if (is_surplus(thread) || stand_in_must_give_way(thread, thread->job->rank, now)) {
        charge(thread->job, read_meter(shared, 0, now));
        if (!leave_seat(thread) || !await_seat(thread)) {
            return_to_seat(thread);
            ticker_keep_running(&thread->borrower->ticker);
        }
        atomic_store_explicit(&shared->is_yield_requested, false, memory_order_relaxed);
        thread->metered_ns = thread->fitted_ns = now_ns();
    } else if (task_queue_has_task(&thread->borrower->paused)) {
        atomic_fetch_add_explicit(&thread->borrower->answers, 1, memory_order_relaxed);
    }
    loans_map(&thread->borrower->loans, &thread->map);
    note_forks(thread);
}

void borrowed_job_init(struct borrowed_job *job, struct borrower *borrower,
                       const struct routine *routine, const struct job_spec *spec, const void *args,
                       const ws_range *ranges, uint32_t workers)
{
    static const struct host host = {
        .check_cancelled = check_cancelled,
        .reset_thread = reset_thread,
        .finish = finish,
        .queue = queue,
        .enter = enter,
        .leave = leave,
        .read_meter = read_meter,
        .charge = charge,
        .report_follow_ups = report_follow_ups,
        .is_crowded = is_crowded,
        .should_requeue = should_requeue,
        .yield_in_callback = yield_in_callback,
        .set_blocked = set_blocked,
    };
    memset(job, 0, sizeof *job);
    job_init(&job->base, routine, spec, args, ranges, workers);
    job->base.host = &host;
    job->base.context = job;
    job->base.scheduler = borrower ? borrower->scheduler : NULL;
    job->base.queue = &job->queue;
    job->borrower = borrower;
    job->rank = (enum rank)spec->rank;
    job->fp_mode = fp_mode_get();
    job->limit_ns = NO_DEADLINE;
    list_init(&job->link);
    if (borrower && atomic_load_explicit(&borrower->last_rank, memory_order_relaxed) != job->rank)
        atomic_store_explicit(&borrower->last_rank, job->rank, memory_order_relaxed);
}
