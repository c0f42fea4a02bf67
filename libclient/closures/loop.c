/*
 * ws_loop(), ws_loop_with() and ws_reduce(). A loop takes one of three ways. Inside a callback it
 * is a nested loop of that callback's job. If it is forecast to cost less than setting up a job
 * would gain, it is one or two plain calls. Otherwise it is a job of its own.
 */
#include "libclient/closures/loop.h"

#include "common/runtime/nested_loop.h"
#include "common/runtime/reduction.h"
#include "libclient/borrow/run.h"
#include "libclient/closures/closure_job.h"
#include "libclient/handle/cancellation.h"

struct loop {
    int64_t begin, end;
    struct loop_closure closure;
    void *partial; /* In a reduction, the result of the indices before `begin`. */
};

static int run_chunk(ws_task *task, int64_t begin, int64_t end)
{
    return loop_closure_call(ws_args(task), begin, end, ws_result(task));
}

static void combine(const ws_task *task, void *left, const void *right)
{
    loop_closure_merge(ws_args(task), left, *(void *const *)right);
}

static int call_plainly(struct loop *loop, int64_t end)
{
    const int64_t begin = loop->begin;
    loop->begin = end;
    return closure_status(loop_closure_call(&loop->closure, begin, end, &loop->partial));
}

static uint64_t count_left(const struct loop *loop)
{
    return loop->end > loop->begin ? (uint64_t)loop->end - (uint64_t)loop->begin : 0;
}

static __attribute__((noinline)) int run_as_job(struct loop *loop, ws_client *client,
                                                const ws_options *options,
                                                struct forecast *forecast)
{
    static const struct routine plain = { .entry = { .name = "loop", .loop = run_chunk } };
    static const struct routine reducing = {
        .entry = { .name = "loop",
                   .loop = run_chunk,
                   .result_size = sizeof(void *),
                   .combine = combine },
        .reduces = true,
    };
    struct borrowed_job job;
    closure_job_init(&job, client, loop->closure.body ? &plain : &reducing, options, loop->begin,
                     loop->end, &loop->closure);
    borrowed_job_run(&job, forecast);
    /* The partial results own memory, so they are put together even if the loop has failed. */
    if (!loop->closure.body && !job.base.result)
        reduction_finish(&job.base);
    if (job.base.result)
        combine(&job.base.view, &loop->partial, job.base.result->bytes);
    const int r = closure_job_status(&job.base);
    job_deinit(&job.base);
    return r;
}

/*
 * Runs a first part of a loop that should be cheap. If that part bears the forecast out, it runs
 * the rest too. Either way it teaches the forecast, unless the body failed or stopped early.
 */
static int run_trial(struct loop *loop, int64_t min_grain, struct forecast *forecast)
{
    const uint64_t count = count_left(loop), trial = MAX(count / TRIAL_PARTS, (uint64_t)min_grain);
    const uint64_t start = now_ns();
    int r = call_plainly(loop, (int64_t)((uint64_t)loop->begin + trial));
    const uint64_t trial_ns = now_ns() - start;
    if (r == 0 && trial_ns > CHEAP_NS)
        forecast_learn(forecast, trial, trial_ns);
    else if (r == 0 && (r = call_plainly(loop, loop->end)) == 0)
        forecast_learn(forecast, count, now_ns() - start);
    return r;
}

static int run_nested(struct loop *loop, int64_t min_grain, ws_task *task)
{
    borrowed_note_forks(task);
    return closure_status(nested_closure_loop(task, loop->begin, loop->end, min_grain,
                                              &loop->closure, &loop->partial));
}

static inline int run(struct loop *loop, const ws_options *given, uintptr_t users_function)
{
    ws_client *client;
    ws_options options;
    int r = process_client_get(&client);
    if (r < 0 || (r = options_read(given, &options)) < 0)
        return r;
    const uint64_t count = count_left(loop);
    const bool is_plain = !options_need_own_job(&options);
    if (!count)
        return 0;
    if (is_plain && ws_current_task_)
        return count <= (uint64_t)MAX(options.min_grain, 1)
                   ? call_plainly(loop, loop->end)
                   : run_nested(loop, options.min_grain, ws_current_task_);
    DISABLE_CANCELLATION;
    if (is_plain && count <= (uint64_t)MAX(options.min_grain, 1))
        return call_plainly(loop, loop->end);

    struct forecast *forecast = closure_forecast(users_function);
    const uint64_t expected_ns = forecast_job_ns(forecast, count, true);
    if (is_plain && count >= TRIAL_PARTS && expected_ns && expected_ns < CHEAP_NS)
        r = run_trial(loop, options.min_grain, forecast);
    return r == 0 && count_left(loop) ? run_as_job(loop, client, &options, forecast) : r;
}

int closure_loop(const ws_options *options, int64_t begin, int64_t end,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg,
                 uintptr_t users_function)
{
    if (!users_function)
        return fail(thread_error(), -EINVAL, "the loop's body is NULL");
    return run(
        &(struct loop){ .begin = begin, .end = end, .closure = { .body = body, .arg = arg } },
        options, users_function);
}

int ws_loop_with(const ws_options *options, int64_t begin, int64_t end,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg)
{
    return closure_loop(options, begin, end, body, arg, (uintptr_t)body);
}

int ws_loop(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
            void *arg)
{
    return ws_loop_with(NULL, begin, end, body, arg);
}

int ws_reduce(const ws_options *options, int64_t begin, int64_t end,
              int (*add)(int64_t begin, int64_t end, void **partial, void *arg),
              void (*merge)(void *left, void *right, void *arg), void *arg, void **result)
{
    if (!add || !merge || !result)
        return fail(thread_error(), -EINVAL, "`add`, `merge` or `result` is NULL");
    struct loop loop = { .begin = begin,
                         .end = end,
                         .closure = { .add = add, .merge = merge, .arg = arg } };
    const int r = run(&loop, options, (uintptr_t)add);
    *result = loop.partial;
    return r;
}
