/* ws_invoke(), which is one fork and its join. Outside a callback, those are a job of their own. */
#include "libclient/borrow/run.h"
#include "libclient/closures/closure_job.h"
#include "libclient/handle/cancellation.h"

struct closure {
    int (*function)(void *arg);
    void *arg;
};

static int call(ws_task *task, void *argument)
{
    (void)task;
    const struct closure *closure = argument;
    return closure->function(closure->arg);
}

static int run_both(ws_task *task, struct closure both[static 2])
{
    return ws_join2(task, call, &both[0], call, &both[1]);
}

static int run_root(ws_task *task)
{
    return run_both(task, (struct closure *)ws_args(task));
}

static int run_nested(ws_task *task, struct closure both[static 2])
{
    borrowed_note_forks(task);
    const int value = run_both(task, both);
    return value ? closure_status(value) : 0;
}

static __attribute__((noinline)) int run_as_job(struct closure both[static 2],
                                                const ws_options *given)
{
    static const struct routine routine = { .entry = { .name = "invoke", .task = run_root },
                                            .kind = KIND_TASK };
    ws_client *client;
    ws_options options;
    int r = process_client_get(&client);
    if (r < 0 || (r = options_read(given, &options)) < 0)
        return r;
    if (ws_current_task_ && !options_need_own_job(&options))
        return run_nested(ws_current_task_, both);
    DISABLE_CANCELLATION;
    struct borrowed_job job;
    closure_job_init(&job, client, &routine, &options, 0, 0, both);
    borrowed_job_run(&job, closure_forecast((uintptr_t)both[0].function));
    r = closure_job_status(&job.base);
    job_deinit(&job.base);
    return r;
}

int ws_invoke(const ws_options *options, int (*f)(void *a), void *a, int (*g)(void *b), void *b)
{
    if (!f || !g)
        return fail(thread_error(), -EINVAL, "`f` or `g` is NULL");
    struct closure both[] = { { f, a }, { g, b } };
    return options || !ws_current_task_ ? run_as_job(both, options)
                                        : run_nested(ws_current_task_, both);
}
