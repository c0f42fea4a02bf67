#include "common/runtime/follow_up.h"

#include <sched.h>

/*
 * Splitting the queue means walking along it. So at most this many follow-ups are offered to
 * thieves at once, and at most this many stay in front of those.
 */
#define MAX_OFFERED 1024

/*
 * The clock costs as much as a short follow-up, so it is read only after a *stride* of them. The
 * stride doubles, up to MAX_STRIDE, as long as each takes under SHORT_STRIDE_NS.
 */
#define MAX_STRIDE      32
#define SHORT_STRIDE_NS (10 * MICROSECOND)

/*
 * Counting each follow-up would cost more than running it, so the host hears of this many at once.
 */
#define REPORT_STEP 256

/* A strand that does nothing but run follow-ups. */
struct runner {
    struct task task;
    struct strand strand;
};

static void run_follow_ups(struct task *task, struct worker *worker);

/*
 * Puts the strand on its thread's list of spawners, until strand_leave(). `runs` starts out
 * different from `seen_runs`, so that the rescue's first look leaves the strand alone.
 */
static void register_for_rescue(struct strand *strand)
{
    struct follow_ups *own = &strand->follow_ups;
    atomic_init(&own->is_locked, false);
    own->runs = 1;
    own->seen_runs = 0;
    own->is_listed = true;
    HOLD_LOCK(&strand->thread->lock);
    list_append(&strand->thread->spawners, &own->link);
}

static inline void lock_queue(struct strand *strand)
{
    if (!strand->thread) /* No rescue looks at a strand without a worker. */
        return;
    if (!strand->follow_ups.is_listed)
        register_for_rescue(strand);
    while (atomic_exchange(&strand->follow_ups.is_locked, true))
        sched_yield();
    sanitizer_acquire(&strand->follow_ups);
}

/*
 * Unlocks the queue, and keeps the rescue's ticker running if any follow-ups are left. The host
 * makes one last rescue after it stops the ticker. So either this function sees the stop and
 * restarts the ticker, or that last rescue finds the queue locked or not empty.
 */
static inline void unlock_queue(struct strand *strand)
{
    if (strand->follow_ups.queue.count && strand->thread)
        ticker_keep_running(strand->thread->rescue_ticker);
    sanitizer_release(&strand->follow_ups);
    /* Release: hands the queue to the next exchange of the lock. */
    atomic_store_explicit(&strand->follow_ups.is_locked, false, memory_order_release);
}

/*
 * Returns how many of the oldest follow-ups stay with the strand when `leaving` others are offered.
 * The offered ones come from just behind those. If the oldest were offered instead, they could lie
 * on the deque slice after slice with no thief coming, and starve.
 */
static size_t count_kept_in_front(const struct spawn_queue *queue, size_t leaving)
{
    return MIN(queue->count - leaving, MAX_OFFERED);
}

/*
 * Moves `count` follow-ups to a new runner, or returns NULL if out of memory. The caller counts the
 * runner in job->strands.
 */
static struct task *runner_new(struct strand *from, size_t count)
{
    struct runner *runner = malloc(sizeof *runner);
    if (!runner)
        return NULL;
    runner->task.run = run_follow_ups;
    strand_init(&runner->strand, from->job);
    struct spawn_queue *queue = &from->follow_ups.queue;
    if (count == queue->count) {
        spawn_queue_append(&runner->strand.follow_ups.queue, queue);
    } else {
        struct spawn_queue kept = spawn_queue_take(queue, count_kept_in_front(queue, count));
        runner->strand.follow_ups.queue = spawn_queue_take(queue, count);
        spawn_queue_append(&kept, queue);
        *queue = kept;
    }
    return &runner->task;
}

/*
 * Moves `count` follow-ups to a new strand. Returns NULL if there are none, if the job is at
 * max_workers, or if out of memory.
 */
static struct task *split_off(struct strand *strand, size_t count)
{
    if (!count || !job_add_strand(strand->job))
        return NULL;
    struct task *task = runner_new(strand, count);
    if (!task)
        job_drop_strand(strand->job);
    return task;
}

static void push(const struct strand *strand, struct task *task)
{
    if (task && worker_push(strand->worker, task, SCHEDULER_ANY_SEAT) < 0)
        job_queue(strand->job, task);
}

/* Puts `count` follow-ups on the deque, if that is empty and the pool has another seat. */
static inline void offer_to_thieves(struct strand *strand, size_t count)
{
    if (!count || !strand->worker || *strand->worker->seat_count == 1 ||
        !worker_deque_is_empty(strand->worker) || !job_has_room(strand->job))
        return;
    count = MIN(count, MAX_OFFERED);
    strand->follow_ups.older_than_offered = count_kept_in_front(&strand->follow_ups.queue, count);
    push(strand, split_off(strand, count));
}

static void move_all_to_job(struct strand *strand)
{
    struct task *task = split_off(strand, strand->follow_ups.queue.count);
    if (task)
        job_queue(strand->job, task);
}

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size)
{
    struct strand *strand = strand_of(task);
    struct follow_ups *own = &strand->follow_ups;
    /*
     * A failed job refuses follow-ups, so that a callback that ignores errors cannot fill the
     * memory with them.
     */
    if (job_status(strand->job))
        return job_status(strand->job) < 0 ? job_status(strand->job) : -ECANCELED;
    lock_queue(strand);
    int r = spawn_queue_add(&own->queue, &own->spent, fn, arg, size) ? 0 : -ENOMEM;
    if (r < 0)
        job_fail(strand->job, r);
    else if (++own->unreported >= REPORT_STEP)
        r = strand_report_follow_ups(strand);
    /* Inside ws_blocking_begin(), the strand may not get to its follow-ups for long. */
    if (strand->blocking)
        move_all_to_job(strand);
    else
        offer_to_thieves(strand, (own->queue.count + 1) / 2);
    unlock_queue(strand);
    return r;
}

void follow_ups_move_to_job(struct strand *strand)
{
    if (!strand->follow_ups.is_listed)
        return;
    lock_queue(strand);
    move_all_to_job(strand);
    unlock_queue(strand);
}

/* Locking registers the strand for the rescue, and unlocking starts the rescue's ticker. */
void follow_ups_enable_rescue(struct strand *strand)
{
    if (!strand->follow_ups.queue.count)
        return;
    lock_queue(strand);
    unlock_queue(strand);
}

bool follow_ups_hand_on(struct strand *strand, bool is_counted)
{
    struct spawn_queue *queue = &strand->follow_ups.queue;
    if (!queue->count)
        return is_counted;
    usage_charge(&strand->usage, strand->job);
    struct task *task = runner_new(strand, queue->count);
    if (!task) {
        job_fail(strand->job, -ENOMEM);
        spawn_queue_clear(queue);
        return is_counted;
    }
    if (!is_counted) /* Only a job without a limit leaves strands uncounted, so this succeeds. */
        job_add_strand(strand->job);
    push(strand, task);
    return false;
}

bool follow_ups_rescue(struct host_thread *thread)
{
    bool has_any = false;
    list_for_each(struct strand, strand, &thread->spawners, follow_ups.link) {
        struct follow_ups *theirs = &strand->follow_ups;
        if (atomic_exchange(&theirs->is_locked, true)) {
            has_any = true;
            continue;
        }
        sanitizer_acquire(theirs);
        if (theirs->runs == theirs->seen_runs && !job_status(strand->job))
            move_all_to_job(strand);
        theirs->seen_runs = theirs->runs;
        has_any |= theirs->queue.count > 0;
        sanitizer_release(theirs);
        atomic_store_explicit(&theirs->is_locked, false, memory_order_release);
    }
    return has_any;
}

/*
 * Empties the worker's deque. Follow-ups that no thief took go back to their place in the spawn
 * queue, so that none starves. Any other task goes to the job's queue.
 */
static void take_back(struct strand *strand)
{
    struct spawn_queue *queue = &strand->follow_ups.queue;
    for (struct task *task; (task = strand_pop(strand));) {
        if (task->run != run_follow_ups) {
            job_queue(strand->job, task);
            continue;
        }
        struct runner *other = CONTAINER_OF(task, struct runner, task);
        const size_t ahead = MIN(strand->follow_ups.older_than_offered, queue->count);
        struct spawn_queue merged =
            ahead ? spawn_queue_take(queue, ahead) : (struct spawn_queue){ 0 };
        spawn_queue_append(&merged, &other->strand.follow_ups.queue);
        spawn_queue_append(&merged, queue);
        *queue = merged;
        free(other);
        job_drop_strand(strand->job);
    }
}

/*
 * Runs the oldest follow-up, or drops them all if the job has failed. A strand that has a worker
 * must have its queue locked.
 */
static inline void run_oldest(struct strand *strand)
{
    struct follow_ups *own = &strand->follow_ups;
    if (!job_goes_on(strand->job)) {
        spawn_queue_clear(&own->queue);
        return;
    }
    offer_to_thieves(strand, own->queue.count / 2);
    own->unreported--;
    own->older_than_offered -= own->older_than_offered > 0;
    own->runs++;
    struct follow_up *oldest = spawn_queue_take(&own->queue, 1).first;
    unlock_queue(strand);
    strand_returned(strand, follow_up_run(oldest, &own->spent, &strand->task));
    lock_queue(strand);
    if (!own->queue.count)
        take_back(strand);
}

void follow_ups_run_all(struct strand *strand)
{
    /* In a reduction, follow-ups do not get the accumulator of the chunk that spawned them. */
    void *accumulator = strand->task.result;
    strand->task.result = strand->job->owner->view.result;
    while (strand->follow_ups.queue.count)
        run_oldest(strand);
    strand->task.result = accumulator;
}

/* Runs follow-ups for one time slice, and returns the time at its end. */
static uint64_t run_slice(struct strand *strand)
{
    const struct spawn_queue *queue = &strand->follow_ups.queue;
    const uint64_t start = now_ns();
    uint64_t now = start, count = 0;
    for (uint64_t stride = 1; queue->count && now - start < SLICE_NS;) {
        for (uint64_t i = 0; i < stride && queue->count; i++, count++)
            run_oldest(strand);
        const uint64_t before = now;
        now = now_ns();
        stride = now - before < SHORT_STRIDE_NS ? MIN(2 * stride, MAX_STRIDE) : 1;
        if (strand_is_preempted(strand, now))
            break;
    }
    strand_meter(strand, count, now);
    strand_report_follow_ups(strand);
    take_back(strand);
    return now;
}

/*
 * Runs a runner until it has no follow-ups left, or yields. It keeps its queue locked, except while
 * a follow-up is running. It need not unlock at the end: leaving the thread takes the strand off
 * the rescue's list, and registering again resets the lock.
 */
static void run_follow_ups(struct task *task, struct worker *worker)
{
    struct runner *runner = CONTAINER_OF(task, struct runner, task);
    struct strand *strand = &runner->strand;
    if (!job_enter_or_queue(strand->job, task, worker))
        return;
    strand_enter(strand, worker);
    lock_queue(strand);
    for (uint64_t now = run_slice(strand); strand->follow_ups.queue.count;
         now = run_slice(strand)) {
        /* The host can ask for another seat for the job only if the deque has a task. */
        offer_to_thieves(strand, strand->follow_ups.queue.count / 2);
        if (strand_yield(strand, now)) { /* This has called strand_leave(). */
            take_back(strand);
            job_queue(strand->job, task);
            return;
        }
    }
    strand_leave(strand);
    strand_end(strand);
    free(runner);
}
