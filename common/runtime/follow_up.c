#include "common/runtime/follow_up.h"

#include <sched.h>

/* Finding the end of those to share takes a walk, so it is kept short. */
#define MAX_SHARED 1024

/* The clock costs as much as a short follow-up, so it is read less often while they stay short. */
#define MAX_STRIDE      32
#define SHORT_STRIDE_NS (10 * MICROSECOND)

/* An atomic for each would cost more than they do, so the quota hears of this many at a time. */
#define REPORT_STEP 256

struct runner {
    struct task task;
    struct strand strand;
};

static void run_follow_ups(struct task *task, struct worker *worker);

static void lock_queue(struct strand *strand)
{
    if (!strand->is_spawner) {
        atomic_init(&strand->is_queue_locked, false);
        strand->runs = 1;
        strand->seen_runs = 0;
        strand->is_spawner = true;
        pthread_mutex_lock(&strand->state->lock);
        strand->outer_spawner = strand->state->spawners;
        strand->state->spawners = strand;
        pthread_mutex_unlock(&strand->state->lock);
    }
    while (atomic_exchange(&strand->is_queue_locked, true))
        sched_yield();
}

/* A monitor that is stopping clears its flag and then tries the lane, so one sees the other. */
static void unlock_queue(struct strand *strand)
{
    struct pool *pool = strand->job->pool;
    if (strand->frame.follow_ups.count && !atomic_load(&pool->is_monitored))
        pool_keep_monitored(pool);
    /* Release: hands the lane to the next exchange. */
    atomic_store_explicit(&strand->is_queue_locked, false, memory_order_release);
}

void follow_ups_list(struct strand *strand)
{
    lock_queue(strand);
    unlock_queue(strand);
}

void follow_ups_unlist(struct strand *strand)
{
    if (!strand->is_spawner)
        return;
    pthread_mutex_lock(&strand->state->lock);
    strand->state->spawners = strand->outer_spawner;
    pthread_mutex_unlock(&strand->state->lock);
    strand->is_spawner = false;
}

/* The oldest stay, for they may have just spent a slice on the deque with no thief coming. */
static size_t count_ahead(const struct spawn_queue *queue, size_t leaving)
{
    return MIN(queue->count - leaving, MAX_SHARED);
}

/* Moves `count` to a new runner. NULL: out of memory. */
static struct task *runner_new(struct strand *from, size_t count)
{
    struct runner *runner = malloc(sizeof *runner);
    if (!runner)
        return NULL;
    runner->task.run = run_follow_ups;
    strand_init(&runner->strand, from->job);
    struct spawn_queue *queue = &from->frame.follow_ups;
    if (count == queue->count) {
        spawn_queue_append(&runner->strand.frame.follow_ups, queue);
    } else {
        struct spawn_queue kept = spawn_queue_take(queue, count_ahead(queue, count));
        runner->strand.frame.follow_ups = spawn_queue_take(queue, count);
        spawn_queue_append(&kept, queue);
        *queue = kept;
    }
    return &runner->task;
}

/* The same as a strand more. NULL also at the job's limit. */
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
    if (task && worker_push(strand->worker, task, NO_SEAT) < 0)
        strand_queue(strand, task);
}

static void share_if_deque_is_empty(struct strand *strand, size_t count)
{
    if (!count || strand->job->pool->seat_count == 1 || !worker_deque_is_empty(strand->worker))
        return;
    count = MIN(count, MAX_SHARED);
    strand->ahead_of_shared = count_ahead(&strand->frame.follow_ups, count);
    push(strand, split_off(strand, count));
}

static void queue_all(struct strand *strand)
{
    struct task *task = split_off(strand, strand->frame.follow_ups.count);
    if (task)
        strand_queue(strand, task);
}

bool follow_ups_rescue(struct worker_state *state)
{
    bool has_any = false;
    for (struct strand *strand = state->spawners; strand; strand = strand->outer_spawner) {
        if (atomic_exchange(&strand->is_queue_locked, true)) {
            has_any = true;
            continue;
        }
        if (strand->runs == strand->seen_runs && !work_status(strand->job->work))
            queue_all(strand);
        strand->seen_runs = strand->runs;
        has_any |= strand->frame.follow_ups.count > 0;
        atomic_store_explicit(&strand->is_queue_locked, false, memory_order_release);
    }
    return has_any;
}

int follow_ups_report(struct strand *strand)
{
    const int32_t change = strand->follow_ups;
    if (!change || job_is_aborted(strand->job))
        return 0;
    struct quota *quota = &strand->job->account->quota;
    strand->follow_ups = 0;
    atomic_fetch_add_explicit(&strand->job->follow_ups, change, memory_order_relaxed);
    quota_add(quota, RESOURCE_FOLLOW_UPS, change);
    const int r = change > 0 ? quota_check(quota, RESOURCE_FOLLOW_UPS, 0, &(struct error){ 0 }) : 0;
    if (r < 0)
        work_fail(strand->job->work, r);
    return r;
}

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size)
{
    struct strand *strand = strand_of(task);
    /* They would only be dropped, and a callback that pays no heed must not fill the memory. */
    if (work_status(strand->job->work))
        return work_status(strand->job->work) < 0 ? work_status(strand->job->work) : -ECANCELED;
    lock_queue(strand);
    int r = frame_spawn(task, fn, arg, size);
    if (r == 0 && ++strand->follow_ups >= REPORT_STEP)
        r = follow_ups_report(strand);
    if (strand->blocking)
        queue_all(strand);
    else
        share_if_deque_is_empty(strand, (strand->frame.follow_ups.count + 1) / 2);
    unlock_queue(strand);
    return r;
}

void follow_ups_queue(struct strand *strand)
{
    if (!strand->is_spawner)
        return;
    lock_queue(strand);
    queue_all(strand);
    unlock_queue(strand);
}

bool follow_ups_take_over(struct strand *strand)
{
    struct spawn_queue *queue = &strand->frame.follow_ups;
    if (!queue->count)
        return false;
    struct task *task = runner_new(strand, queue->count);
    if (!task) {
        work_fail(strand->job->work, -ENOMEM);
        spawn_queue_clear(queue);
    }
    push(strand, task);
    return task;
}

/* What was shared and not stolen returns to its place in the order, so that none starves. */
static void take_back(struct strand *strand)
{
    struct spawn_queue *queue = &strand->frame.follow_ups;
    for (struct task *task; (task = worker_pop(strand->worker));) {
        if (task->run != run_follow_ups) {
            strand_queue(strand, task);
            continue;
        }
        struct runner *other = CONTAINER_OF(task, struct runner, task);
        const size_t ahead = MIN(strand->ahead_of_shared, queue->count);
        struct spawn_queue merged =
            ahead ? spawn_queue_take(queue, ahead) : (struct spawn_queue){ 0 };
        spawn_queue_append(&merged, &other->strand.frame.follow_ups);
        spawn_queue_append(&merged, queue);
        *queue = merged;
        free(other);
        job_drop_strand(strand->job);
    }
}

/* A runner holds its lane at all other times. */
static void run_oldest(struct strand *strand)
{
    struct frame *frame = &strand->frame;
    struct follow_up *oldest = spawn_queue_take(&frame->follow_ups, 1).first;
    strand->runs++;
    unlock_queue(strand);
    strand_returned(strand, follow_up_run(oldest, &frame->spent, &frame->task));
    lock_queue(strand);
}

/* Returns the time at its end. */
static uint64_t run_slice(struct strand *strand)
{
    struct spawn_queue *queue = &strand->frame.follow_ups;
    const uint64_t start = now_ns();
    uint64_t now = start, count = 0;
    for (uint64_t stride = 1; queue->count && now - start < SLICE_NS;) {
        for (uint64_t i = 0; i < stride && queue->count; i++, count++) {
            if (!job_goes_on(strand->job)) {
                spawn_queue_clear(queue);
                break;
            }
            share_if_deque_is_empty(strand, queue->count / 2);
            strand->follow_ups--;
            strand->ahead_of_shared -= strand->ahead_of_shared > 0;
            run_oldest(strand);
            if (!queue->count)
                take_back(strand);
        }
        const uint64_t before = now;
        now = now_ns();
        stride = now - before < SHORT_STRIDE_NS ? MIN(2 * stride, MAX_STRIDE) : 1;
        if (strand_is_outranked(strand))
            break;
    }
    strand_charge(strand, count, now);
    follow_ups_report(strand);
    take_back(strand);
    return now;
}

static void run_follow_ups(struct task *task, struct worker *worker)
{
    struct runner *runner = CONTAINER_OF(task, struct runner, task);
    struct strand *strand = &runner->strand;
    strand_enter(strand, worker);
    lock_queue(strand);
    for (;;) {
        const uint64_t now = run_slice(strand);
        if (!strand->frame.follow_ups.count)
            break;
        /* So that the flow has something with which to claim another seat. */
        if (atomic_load_explicit(&strand->job->pool->is_contended, memory_order_relaxed))
            share_if_deque_is_empty(strand, strand->frame.follow_ups.count / 2);
        if (strand_must_give_way(strand, now)) {
            take_back(strand);
            strand_queue(strand, task);
            return;
        }
    }
    strand_end(strand);
    free(runner);
}
