/* wsd. The variant is "join2" or "fork" for a tree, "serial" for the stream, or a batch's size. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <ws/client.h>

#include "bench/tasks/timer.h"
#include "examples/actors/route.h"

#define ACTORS      1000
#define EMPTY_TASKS 2048

static ws_client *client;
static const char *variant;

static void check(bool failed)
{
    if (failed)
        errx(EXIT_FAILURE, "%s", ws_last_error());
}

/* A process runs one workload, so it needs one callback. */
static ws_callback_id resolve(const char *module, const char *name)
{
    static ws_callback_id id;
    check(!id && ws_resolve(client, module ? module : "$ORIGIN/workloads.so", name, &id));
    return id;
}

void pool_open(const char *chosen)
{
    variant = chosen;
    check(ws_connect(NULL, &client));
}

uint64_t pool_solve(struct tree_args args)
{
    struct tree_answer answer;
    check(ws_parallel_for(client, &WS_JOB(.callback = resolve(NULL, variant), .args = &args,
                                          .args_size = sizeof args, .result = &answer,
                                          .result_size = sizeof answer)));
    return answer.count;
}

static uint64_t run_actors(void)
{
    static uint64_t receipts[ACTORS];
    const struct actors_args args = { MESSAGES, HOPS };
    const ws_range range = WS_COPY_RANGE(receipts, ACTORS, WS_COPY_OUT);
    check(
        ws_parallel_for(client, &WS_JOB(.callback = resolve("$ORIGIN/../examples/route.so", "send"),
                                        .ranges = &range, .range_count = 1, .args = &args,
                                        .args_size = sizeof args)));
    uint64_t total = 0;
    for (int i = 0; i < ACTORS; i++)
        total += receipts[i];
    return total;
}

static uint64_t run_empty_tasks(void)
{
    static ws_job jobs[EMPTY_TASKS];
    static ws_future *futures[EMPTY_TASKS];
    static uint64_t results[EMPTY_TASKS];
    const size_t batch = strtoul(variant, NULL, 10);
    uint64_t total = 0;
    for (size_t done = 0; batch && done + batch <= EMPTY_TASKS; done += batch) {
        for (size_t i = 0; i < batch; i++)
            jobs[i] = WS_JOB(.callback = resolve(NULL, "one"), .result = &results[i],
                             .result_size = sizeof *results);
        check(ws_submit_batch(client, jobs, batch, futures));
        for (size_t i = 0; i < batch; total += results[i++]) {
            results[i] = 0;
            check(ws_wait(futures[i], -1));
            ws_future_free(futures[i]);
        }
    }
    return total;
}

static int next_number(void *state, ws_range *item)
{
    uint64_t *number = state;
    *item = WS_RANGE(number, 1);
    return ++*number <= STREAM_ITEMS;
}

static uint64_t run_stream(void)
{
    uint64_t number = 0, sum = 0;
    if (strcmp(variant, "serial") == 0)
        for (ws_range item; next_number(&number, &item);)
            sum += burn(number, STREAM_STEPS);
    else
        check(ws_parallel_foreach(
            client,
            &WS_JOB(.callback = resolve(NULL, "stream"), .result = &sum, .result_size = sizeof sum),
            next_number, &number));
    return sum;
}

uint64_t pool_run(const char *workload)
{
    uint64_t sum = 0;
    if (strcmp(workload, "actors") == 0)
        return run_actors();
    if (strcmp(workload, "empty") == 0)
        return run_empty_tasks();
    if (strcmp(workload, "stream") == 0)
        return run_stream();
    const int64_t end = strcmp(workload, "uneven") == 0 ? UNEVEN_ITEMS : 0;
    check(ws_parallel_for(client, &WS_JOB(.callback = resolve(NULL, workload), .end = end,
                                          .result = &sum, .result_size = sizeof sum)));
    return sum;
}
