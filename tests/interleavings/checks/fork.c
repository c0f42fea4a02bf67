/*
 * The real runtime runs a task that forks a child, which may fork one in turn. Each child is
 * stolen, taken back, or moved to the queue. It must run exactly once, and its join must see its
 * value and its writes. A child's memory is freed straight after its join, and the job must end.
 */
#include "tests/interleavings/checks/meeting.h"

struct call {
    ws_child child;
    int depth, payload;
    int begun; /* A tally. */
};

static int fork_and_join(ws_task *task, int depth);

static int run_child(ws_task *task, void *argument)
{
    struct call *call = argument;
    expect(tally_add(&call->begun) == 1);
    call->payload = call->depth + 1;
    if (call->depth && model_choose(2))
        fork_and_join(task, call->depth - 1);
    dawdle();
    return 7;
}

/* NOLINTNEXTLINE(misc-no-recursion): it is a tree. */
static int fork_and_join(ws_task *task, int depth)
{
    struct job *job = strand_of(task)->job;
    struct call *call = model_allocate(sizeof *call);
    call->depth = depth;
    ws_fork(task, &call->child, run_child, call);
    /* As the daemon does for a flow that is owed seats. */
    if (model_choose(4) == 0 && task_queue_push_oldest(job->queue, strand_of(task)->worker, 1))
        scheduler_notify(job->scheduler);
    if (depth && job->max_strands != 1 && model_choose(2))
        tally_await(&call->begun, 1); /* So it is stolen. */
    dawdle();
    expect(ws_join(task, &call->child) == 7);
    expect(call->payload == depth + 1 && tally_read(&call->begun) == 1);
    free(call);
    return 0;
}

static int run_root(ws_task *task)
{
    return fork_and_join(task, 1);
}

void check(void)
{
    static const struct routine routine = { .entry.task = run_root, .kind = KIND_TASK };
    struct small_host *host = model_allocate(sizeof *host);
    struct small_job *job = model_allocate(sizeof *job);
    small_host_start(host, 2, model_choose(3));
    small_job_init(job, host, &routine, &(struct job_spec){ .max_workers = model_choose(4) }, NULL);
    small_job_submit(job, NULL, 0);
    expect(small_job_wait(job)->status == 0);
    small_host_stop(host);
}
