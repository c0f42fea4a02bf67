#include "libclient/borrow/borrower.h"

/* One task in this many comes from the lowest rank that has any, so that none starves. */
#define TAKES_PER_LOWEST 16

__thread ws_task *ws_current_task_;

struct borrower_thread *borrower_thread_of(struct borrower *borrower, struct worker *worker)
{
    if (worker->context)
        return worker->context;
    struct borrower_thread *thread = worker->context = &borrower->threads[worker->index];
    list_init(&thread->shared.spawners);
    thread->shared.rescue_ticker = &borrower->ticker;
    thread->shared.current_task = &ws_current_task_;
    thread->borrower = borrower;
    loans_refresh(&borrower->loans, &thread->map);
    sanitizer_release(thread);
    atomic_store(&thread->worker, worker);
    uint32_t count = atomic_load(&borrower->thread_count);
    while (count <= worker->index &&
           !atomic_compare_exchange_weak(&borrower->thread_count, &count, worker->index + 1))
        continue;
    return thread;
}

uint64_t borrower_update_spin(struct borrower_thread *thread, uint64_t now)
{
    const struct pool_status *status = seat_map_status(thread->map);
    const uint32_t spin_ns = status ? pool_status_spin_ns(status, now) : SPIN_WITHOUT_DAEMON_NS;
    scheduler_set_spin(thread->borrower->scheduler, spin_ns);
    return spin_ns;
}

static enum rank highest_of(uint32_t ranks)
{
    return (enum rank)(31 - __builtin_clz(ranks));
}

/* Moves the job to the back of its rank's ready jobs, or out of them. Needs the lock. */
static void relist(struct borrowed_job *job)
{
    struct borrower *borrower = job->borrower;
    struct list *ready = &borrower->ready[job->rank];
    list_unlink(&job->link);
    if (task_queue_has_task(&job->queue))
        list_append(ready, &job->link);
    const uint32_t ranks = borrower->ready_ranks, bit = 1U << job->rank;
    if (list_is_empty(ready) == !!(ranks & bit))
        borrower->ready_ranks = ranks ^ bit;
}

void borrower_queue(struct borrowed_job *job, struct task *task)
{
    struct borrower *borrower = job->borrower; /* Once the lock is released, the job may end. */
    pthread_mutex_lock(&borrower->lock);
    job->was_queued = true;
    task_queue_push(&job->queue, task);
    relist(job);
    pthread_mutex_unlock(&borrower->lock);
    scheduler_notify(borrower->scheduler);
}

struct task *borrower_unqueue(struct borrowed_job *job, const struct task *wanted)
{
    if (!task_queue_has_task(&job->queue))
        return NULL;
    HOLD_LOCK(&job->borrower->lock);
    struct task *task = task_queue_pop(&job->queue, wanted);
    relist(job);
    return task;
}

void borrower_forget(struct borrowed_job *job)
{
    if (!job->was_queued)
        return;
    HOLD_LOCK(&job->borrower->lock);
    relist(job);
}

/* Paused threads go first. The jobs of a rank take turns. */
static struct task *take(void *context, struct worker *worker)
{
    (void)worker;
    struct borrower *borrower = context;
    struct task *task = task_queue_pop(&borrower->paused, NULL);
    if (task || !borrower->ready_ranks)
        return task;
    HOLD_LOCK(&borrower->lock);
    for (uint32_t ranks; !task && (ranks = borrower->ready_ranks);) {
        const enum rank rank = ++borrower->takes % TAKES_PER_LOWEST
                                   ? highest_of(ranks)
                                   : (enum rank)__builtin_ctz(ranks);
        struct borrowed_job *job =
            CONTAINER_OF(borrower->ready[rank].next, struct borrowed_job, link);
        task = task_queue_pop(&job->queue, NULL);
        relist(job);
    }
    return task;
}

static bool has_work(void *context, struct worker *worker)
{
    (void)worker;
    const struct borrower *borrower = context;
    return borrower->ready_ranks || task_queue_has_task(&borrower->paused);
}

/* No other process reads these seats' states, and their sleepers keep nothing. */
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

struct task_source borrower_task_source(struct borrower *borrower)
{
    return (struct task_source){ borrower, take, has_work, announce, release };
}

static bool has_loan(void *context, struct worker *worker)
{
    return borrower_has_loan(borrower_thread_of(context, worker));
}

static void ask(void *context, struct worker *worker, uint32_t skipped)
{
    struct borrower *borrower = context;
    borrower_exit_if_forked(borrower);
    const struct borrower_thread *thread = worker ? worker->context : NULL;
    if (thread && thread->alone_ns)
        return;
    const uint32_t ranks =
        borrower->ready_ranks | (thread && thread->depth ? 1U << thread->job->rank : 0);
    loans_ask(&borrower->loans,
              ranks ? highest_of(ranks)
                    : atomic_load_explicit(&borrower->last_rank, memory_order_relaxed),
              skipped);
}

static void give_back(void *context, struct worker *worker)
{
    loans_give_back(&((struct borrower *)context)->loans, worker->seat);
}

static void await(void *context, struct worker *worker)
{
    struct borrower_thread *thread = borrower_thread_of(context, worker);
    loans_await(&thread->borrower->loans, worker->seat);
    loans_map(&thread->borrower->loans, &thread->map);
    thread->fitted_ns = now_ns();
    borrower_update_spin(thread, thread->fitted_ns);
}

static void interrupt(void *context, uint32_t seat)
{
    loans_interrupt(&((struct borrower *)context)->loans, seat);
}

const struct loan_calls *borrower_loan_calls(void)
{
    static const struct loan_calls calls = { has_loan, ask, give_back, await, interrupt };
    return &calls;
}
