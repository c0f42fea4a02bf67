/*
 * Groups of tasks. Each task is a job of its own, so any thread may add one at any time. A thread
 * that waits for the group takes back the tasks that have not started, newest first, and runs them
 * itself. So groups that are nested in tasks use no more stack than the same recursion would on one
 * thread.
 */
#include "common/base/futex.h"
#include "libclient/borrow/run.h"
#include "libclient/borrow/stand_in.h"
#include "libclient/closures/closure_job.h"
#include "libclient/handle/atfork.h"
#include "libclient/handle/cancellation.h"

struct ws_group {
    /* These are constant. */
    ws_client *client;
    ws_options options; /* For its tasks' jobs. */
    uint64_t max_running;
    uint32_t generation; /* The atfork_generation() in which it was made. */

    /* Its first failure, or 0. The first task to fail sets it, and a wait clears it. */
    _Atomic int value;
    _Atomic bool is_cancelled;

    pthread_mutex_t lock; /* Guards the rest. It is taken before the borrower's lock. */
    struct list queued;   /* The tasks that are in the borrower's queues, oldest first. */
    struct list held;     /* The tasks that max_running holds back. */
    uint64_t running;     /* How many tasks are queued or running. */
    bool is_freed;
    unsigned waiters;
    _Atomic uint32_t idle_count; /* A futex, which is raised when the last task ends. */
};

struct group_task {
    struct borrowed_job job;
    ws_group *group;
    struct list link; /* In one of the group's lists, until it starts. */
    int (*function)(void *arg);
    void (*release)(void *arg);
    void *arg;
};

static void fail_group(ws_group *group, int value)
{
    atomic_compare_exchange_strong(&group->value, &(int){ 0 }, value);
}

static void call(const struct group_task *task)
{
    ws_group *group = task->group;
    const int value = group->value || group->is_cancelled ? 0 : task->function(task->arg);
    if (value)
        fail_group(group, value);
    if (task->release)
        task->release(task->arg);
}

static int run_task(ws_task *runtime_task)
{
    struct group_task *task = (struct group_task *)ws_args(runtime_task);
    pthread_mutex_lock(&task->group->lock);
    list_unlink(&task->link);
    pthread_mutex_unlock(&task->group->lock);
    call(task);
    return 0;
}

/* Needs the group's lock. A task without a borrower stays in the list, for run_queued(). */
static void queue_task(struct group_task *task)
{
    task->group->running++;
    list_append(&task->group->queued, &task->link);
    if (task->job.borrower)
        borrower_queue(&task->job, &task->job.base.start);
}

static void end_task(struct group_task *task)
{
    ws_group *group = task->group;
    job_deinit(&task->job.base);
    free(task);
    pthread_mutex_lock(&group->lock);
    group->running--;
    if (!list_is_empty(&group->held)) {
        struct group_task *next = CONTAINER_OF(group->held.next, struct group_task, link);
        list_unlink(&next->link);
        queue_task(next);
    }
    const bool is_idle = !group->running, is_unused = is_idle && group->is_freed;
    const bool has_waiters = is_idle && group->waiters;
    group->idle_count += is_idle;
    pthread_mutex_unlock(&group->lock);
    if (has_waiters) /* The group may be gone by now. A wake at a dead address is harmless. */
        futex_wake(&group->idle_count);
    if (is_unused)
        free(group);
}

static void on_end(struct borrowed_job *job, const struct job_outcome *outcome)
{
    (void)outcome;
    end_task(CONTAINER_OF(job, struct group_task, job));
}

/* Takes the newest task that no worker has taken, or returns NULL. Needs the group's lock. */
static struct group_task *take_back(ws_group *group)
{
    while (!list_is_empty(&group->queued)) {
        struct group_task *task = CONTAINER_OF(group->queued.prev, struct group_task, link);
        list_unlink(&task->link);
        if (!task->job.borrower || borrower_unqueue(&task->job, &task->job.base.start))
            return task;
    }
    return NULL;
}

/* Inside a callback a task is a plain call, unless it has a limit or a rank of its own. */
static void run_here(struct group_task *task)
{
    if (ws_current_task_ && !task->job.base.max_strands &&
        borrowed_job_of(ws_current_task_)->rank == task->job.rank) {
        CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_set(task->job.fp_mode);
        call(task);
    } else {
        borrowed_job_run(&task->job, NULL);
    }
    end_task(task);
}

/* Whether the waiter would not be one thread too many. Needs the group's lock. */
static bool may_help(const ws_group *group)
{
    const struct borrower *borrower = group->client->borrower;
    return ws_current_task_ || !borrower || loans_have_room(&borrower->loans);
}

/* Drops the group's lock. The sleep is bounded, in case there is room to help later. */
static void sleep_until_idle(ws_group *group)
{
    const uint32_t idle_count = group->idle_count;
    const uint64_t deadline_ns =
        list_is_empty(&group->queued) ? NO_DEADLINE : now_ns() + MOST_GIVING_WAY_NS;
    pthread_mutex_unlock(&group->lock);
    {
        BLOCKING_REGION;
        futex_wait(&group->idle_count, idle_count, deadline_ns);
    }
    pthread_mutex_lock(&group->lock);
}

/* Runs one task that has not started, and returns whether there was one. Needs the group's lock. */
static bool run_queued(ws_group *group)
{
    struct group_task *task = take_back(group);
    if (!task)
        return false;
    pthread_mutex_unlock(&group->lock);
    run_here(task);
    pthread_mutex_lock(&group->lock);
    return true;
}

static int check_group(const ws_group *group)
{
    if (!group)
        return fail(thread_error(), -EINVAL, "the group is NULL");
    return group->generation == atfork_generation()
               ? 0
               : fail(thread_error(), -ECHILD,
                      "the group is from before fork(), so it is the parent's");
}

int ws_group_new(const ws_options *given, ws_group **out)
{
    if (!out)
        return fail(thread_error(), -EINVAL, "`out` is NULL");
    *out = NULL;
    ws_client *client;
    ws_options options;
    int r = process_client_get(&client);
    if (r < 0 || (r = options_read(given, &options)) < 0)
        return r;
    ws_group *group = malloc(sizeof *group);
    if (!group)
        return fail_memory(thread_error());
    *group = (ws_group){
        .client = client,
        .options = { .priority =
                         priority_of(handle_rank_for(client, options.priority, options.flags)),
                     .max_workers = options.max_workers != 0,
                     .flags = WS_KEEP_PRIORITY },
        .max_running = options.max_workers ? options.max_workers : UINT64_MAX,
        .generation = atfork_generation(),
    };
    list_init(&group->queued);
    list_init(&group->held);
    *out = group;
    return 0;
}

int ws_group_run(ws_group *group, int (*function)(void *arg), void (*release)(void *arg), void *arg)
{
    static const struct routine routine = { .entry = { .name = "task", .task = run_task },
                                            .kind = KIND_TASK };
    const int r =
        function ? check_group(group) : fail(thread_error(), -EINVAL, "`function` is NULL");
    if (r < 0)
        return r;
    struct group_task *task = malloc(sizeof *task);
    if (!task)
        return fail_memory(thread_error());
    DISABLE_CANCELLATION;
    closure_job_init(&task->job, group->client, &routine, &group->options, 0, 0, task);
    task->job.on_end = on_end;
    task->group = group;
    task->function = function;
    task->release = release;
    task->arg = arg;

    HOLD_LOCK(&group->lock);
    if (group->running < group->max_running)
        queue_task(task);
    else
        list_append(&group->held, &task->link);
    /* With no threads to leave them to, the tasks run now, as all jobs do in WSD_MODE=inline. */
    while (!group->client->borrower && run_queued(group))
        continue;
    return 0;
}

int ws_group_wait(ws_group *group)
{
    const int r = check_group(group);
    if (r < 0)
        return r;
    DISABLE_CANCELLATION;
    HOLD_LOCK(&group->lock);
    group->waiters++;
    while (group->running)
        if (!may_help(group) || !run_queued(group))
            sleep_until_idle(group);
    /* Every waiter gets the status, and the last one makes the group ready for reuse. */
    const int value = group->value;
    const bool was_cancelled = group->is_cancelled;
    if (--group->waiters == 0) {
        group->value = 0;
        group->is_cancelled = false;
    }
    return !value && was_cancelled ? fail(thread_error(), -ECANCELED, "the group was cancelled")
                                   : closure_status(value);
}

void ws_group_cancel(ws_group *group)
{
    if (group)
        group->is_cancelled = true;
}

/* A child of fork() leaks the parent's group, since another thread may have been changing it. */
void ws_group_free(ws_group *group)
{
    if (!group || group->generation != atfork_generation())
        return;
    pthread_mutex_lock(&group->lock);
    group->is_freed = true;
    const bool is_unused = !group->running;
    pthread_mutex_unlock(&group->lock);
    if (is_unused)
        free(group);
}
