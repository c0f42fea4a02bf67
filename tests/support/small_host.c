#include "tests/support/small_host.h"

#include "common/runtime/follow_up.h"

static struct task *take(void *context, struct worker *worker)
{
    struct small_host *host = context;
    host->looks[worker->seat]++;
    return task_queue_pop(&host->queue, NULL);
}

static bool has_work(void *context, struct worker *worker)
{
    (void)worker;
    return task_queue_has_task(&((struct small_host *)context)->queue);
}

static void announce(void *context, uint32_t seat, enum seat_state state)
{
    (void)context, (void)seat, (void)state;
}

static uint32_t release(void *context, struct worker *worker,
                        struct wake_word wake_words[static MAX_WAKE_WORDS])
{
    (void)context, (void)worker, (void)wake_words;
    return 0;
}

void small_host_start(struct small_host *host, uint32_t seats, uint32_t spin_ns)
{
    host->ticker.is_running = true; /* Tests call small_host_rescue() themselves. */
    for (size_t i = 0; i < COUNT_OF(host->threads); i++) {
        host->threads[i].host = host;
        host->threads[i].shared.rescue_ticker = &host->ticker;
        list_init(&host->threads[i].shared.spawners);
    }
    const struct scheduler_options options = { .seat_count = seats,
                                               .spin_ns = spin_ns,
                                               .stack_size = 8 << 20 };
    const struct task_source source = { host, take, has_work, announce, release };
    if (scheduler_new(&options, &source, &host->scheduler) < 0)
        abort();
}

void small_host_stop(struct small_host *host)
{
    scheduler_free(host->scheduler);
}

void small_host_submit(struct small_host *host, struct task *task)
{
    task_queue_push(&host->queue, task);
    scheduler_notify(host->scheduler);
}

void small_host_rescue(struct small_host *host)
{
    for (size_t i = 0; i < COUNT_OF(host->threads); i++) {
        HOLD_LOCK(&host->threads[i].shared.lock);
        follow_ups_rescue(&host->threads[i].shared);
    }
}

static struct small_thread *small_thread_of(struct host_thread *shared)
{
    return CONTAINER_OF(shared, struct small_thread, shared);
}

static int check_cancelled(void *job)
{
    return ((struct small_job *)job)->cancel_with;
}

static void reset_thread(void *job)
{
    (void)job;
}

static void start_job(struct dependencies *after)
{
    struct job *job = CONTAINER_OF(after, struct job, after);
    if (after->count)
        job_take_inputs(job);
    job_queue(job, &job->start);
}

static void end_in_graph(struct small_job *job, struct job_outcome outcome)
{
    HOLD_LOCK(&job->host->graph_lock);
    predecessor_end(&job->end, outcome, start_job);
}

static void finish(void *context, struct job_outcome *outcome)
{
    struct small_job *job = context;
    if (outcome->status)
        error_format(&job->cause, "%s", outcome->message);
    outcome->message = job->cause.text;
    end_in_graph(job, *outcome);
    sem_post(&job->ended);
}

static struct host_thread *enter(void *job, struct worker *worker, uint64_t now)
{
    (void)now;
    if (worker->index >= SMALL_HOST_MAX_WORKERS)
        abort();
    struct small_thread *thread = &((struct small_job *)job)->host->threads[worker->index];
    thread->worker = worker;
    return &thread->shared;
}

static void leave(struct host_thread *thread)
{
    (void)thread;
}

/* This host charges for callbacks and not for time, so that a test can check the sum. */
static uint64_t read_meter(struct host_thread *thread, uint64_t callbacks, uint64_t now)
{
    (void)thread, (void)now;
    return callbacks;
}

static void charge(void *job, uint64_t amount)
{
    atomic_fetch_add_explicit(&((struct small_job *)job)->charged, amount, memory_order_relaxed);
}

static int report_follow_ups(void *job, int32_t change)
{
    atomic_fetch_add_explicit(&((struct small_job *)job)->follow_ups, change, memory_order_relaxed);
    return 0;
}

static bool is_crowded(void *job, uint64_t now)
{
    (void)job, (void)now;
    return false;
}

static bool should_requeue(struct host_thread *shared, bool is_slice_over, uint64_t now)
{
    (void)now;
    struct small_host *host = small_thread_of(shared)->host;
    const bool yields = host->always_yields || (is_slice_over && task_queue_has_task(&host->queue));
    atomic_fetch_add_explicit(&host->yields, yields && is_slice_over, memory_order_relaxed);
    return yields;
}

static void set_blocked(struct host_thread *shared, bool is_blocked)
{
    struct small_thread *thread = small_thread_of(shared);
    if (is_blocked && thread->blocked_depth++ == 0) {
        atomic_fetch_add_explicit(&thread->host->blocks, 1, memory_order_relaxed);
        worker_leave_seat(thread->worker, NULL, NULL);
    } else if (!is_blocked && --thread->blocked_depth == 0) {
        worker_return_to_seat(thread->worker);
    }
}

void small_job_init(struct small_job *job, struct small_host *host, const struct routine *routine,
                    const struct job_spec *spec, const void *args)
{
    /*
     * It never asks a running callback to yield, and aborts no job, so it needs no
     * `yield_in_callback`.
     */
    static const struct host calls = {
        .check_cancelled = check_cancelled,
        .reset_thread = reset_thread,
        .finish = finish,
        .enter = enter,
        .leave = leave,
        .read_meter = read_meter,
        .charge = charge,
        .report_follow_ups = report_follow_ups,
        .is_crowded = is_crowded,
        .should_requeue = should_requeue,
        .set_blocked = set_blocked,
    };
    job_init(&job->base, routine, spec, args, NULL, SMALL_HOST_MAX_SEATS);
    job->base.host = &calls;
    job->base.context = job;
    job->base.scheduler = host->scheduler;
    job->base.queue = &host->queue;
    job->host = host;
    list_init(&job->end.edges);
    sem_init(&job->ended, 0, 0);
}

void small_job_submit(struct small_job *job, struct small_job *const *after, size_t count)
{
    HOLD_LOCK(&job->host->graph_lock);
    if (count && dependencies_init(&job->base.after, count) < 0)
        abort();
    for (size_t i = 0; i < count; i++)
        dependencies_add(&job->base.after, &after[i]->end);
    if (!job->base.after.unmet)
        start_job(&job->base.after);
}

const struct job_outcome *small_job_wait(struct small_job *job)
{
    while (sem_wait(&job->ended) < 0)
        continue;
    return &job->end.outcome;
}
