#include "daemon/jobs/follow_up.h"

/* Finding the end of those to share takes a walk, so it is kept short. */
#define MAX_SHARED 1024

/* The clock costs as much as a short follow-up, so it is read less often while they stay short. */
#define MAX_STRIDE      32
#define SHORT_STRIDE_NS (10 * MICROSECOND)

struct runner {
    struct task task;
    struct strand strand;
};

static void run_follow_ups(struct task *task, struct worker *worker);

/*
 * Moves `count` to a new runner. NULL: out of memory. The oldest stay, for they may be those that
 * have just spent a slice on the deque with no thief coming.
 */
static struct task *runner_new(struct strand *from, size_t count)
{
    struct runner *runner = malloc(sizeof *runner);
    if (!runner)
        return NULL;
    runner->task.run = run_follow_ups;
    strand_init(&runner->strand, from->job);
    struct lane *lane = &from->frame.follow_ups;
    if (count == lane->count) {
        lane_append(&runner->strand.frame.follow_ups, lane);
    } else {
        struct lane kept = lane_take(lane, MIN(lane->count - count, MAX_SHARED));
        runner->strand.frame.follow_ups = lane_take(lane, count);
        lane_append(&kept, lane);
        *lane = kept;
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
        job_end_strand(strand->job);
    return task;
}

static void push(const struct strand *strand, struct task *task)
{
    if (task && worker_push(strand->worker, task, NO_SEAT) < 0)
        scheduler_submit(strand->job->pool->scheduler, task);
}

static void share_if_bare(struct strand *strand, size_t count)
{
    if (count && strand->job->pool->seat_count > 1 && worker_is_bare(strand->worker))
        push(strand, split_off(strand, MIN(count, MAX_SHARED)));
}

int follow_ups_spawn(ws_task *task, int (*fn)(ws_task *, void *), const void *arg, size_t size)
{
    const int r = frame_spawn(task, fn, arg, size);
    share_if_bare(strand_of(task), (frame_of(task)->follow_ups.count + 1) / 2);
    return r;
}

void follow_ups_queue(struct strand *strand)
{
    struct task *task = split_off(strand, strand->frame.follow_ups.count);
    if (task)
        scheduler_submit(strand->job->pool->scheduler, task);
}

bool follow_ups_take_over(struct strand *strand)
{
    struct lane *lane = &strand->frame.follow_ups;
    if (!lane->count)
        return false;
    struct task *task = runner_new(strand, lane->count);
    if (!task) {
        work_fail(strand->job->work, -ENOMEM);
        lane_clear(lane);
    }
    push(strand, task);
    return task;
}

/* Takes back what was shared and not stolen, ahead of the rest, since it is older. */
static void take_back(struct strand *strand)
{
    for (struct task *task; (task = worker_pop(strand->worker));) {
        if (task->run != run_follow_ups) {
            scheduler_submit(strand->job->pool->scheduler, task);
            continue;
        }
        struct runner *other = CONTAINER_OF(task, struct runner, task);
        lane_append(&other->strand.frame.follow_ups, &strand->frame.follow_ups);
        strand->frame.follow_ups = other->strand.frame.follow_ups;
        free(other);
        job_end_strand(strand->job);
    }
}

/* Returns the time at its end. */
static uint64_t run_slice(struct strand *strand)
{
    struct lane *lane = &strand->frame.follow_ups;
    const uint64_t start = now_ns();
    uint64_t now = start, count = 0;
    for (uint64_t stride = 1; lane->count && now - start < SLICE_NS;) {
        for (uint64_t i = 0; i < stride && lane->count; i++, count++) {
            if (!job_goes_on(strand->job)) {
                lane_clear(lane);
                break;
            }
            share_if_bare(strand, lane->count / 2);
            strand_returned(strand, lane_run_one(lane, &strand->frame.task));
            if (!lane->count)
                take_back(strand);
        }
        const uint64_t before = now;
        now = now_ns();
        stride = now - before < SHORT_STRIDE_NS ? MIN(2 * stride, MAX_STRIDE) : 1;
    }
    strand_charge(strand, count, now - start);
    take_back(strand);
    return now;
}

static void run_follow_ups(struct task *task, struct worker *worker)
{
    struct runner *runner = CONTAINER_OF(task, struct runner, task);
    struct strand *strand = &runner->strand;
    strand_enter(strand, worker);
    for (;;) {
        const uint64_t now = run_slice(strand);
        if (!strand->frame.follow_ups.count)
            break;
        if (strand_must_give_way(strand, now)) {
            worker_give_way(worker, task);
            return;
        }
    }
    strand_end(strand);
    free(runner);
}
