/*
 * growth WHAT COUNT: has that many clients, jobs, futures or items, with no work in any. It prints
 * the nanoseconds that they took, and stays until the end of its input.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ws/client.h>

#include "bench/clock.h"

static void expect(bool is_good)
{
    if (!is_good)
        errx(EXIT_FAILURE, "%s", ws_last_error());
}

static ws_client *open_client(const char *name, ws_callback_id *callback)
{
    ws_client *client;
    expect(ws_connect(NULL, &client) == 0 &&
           ws_resolve(client, "$ORIGIN/nothing.so", name, callback) == 0);
    return client;
}

static void have_clients(int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        ws_job job = WS_JOB(.flags = WS_OFFLOAD);
        expect(ws_parallel_for(open_client("task", &job.callback), &job) == 0);
    }
}

/* All are outstanding at once. In a chain, each comes after the last. */
static void have_futures(int64_t count, bool is_chain)
{
    ws_job job = WS_JOB(.flags = WS_OFFLOAD);
    ws_client *client = open_client("task", &job.callback);
    ws_future **futures = calloc((size_t)count, sizeof(ws_future *));
    expect(futures);
    for (int64_t i = 0; i < count; i++) {
        expect(ws_submit(client, &job, &futures[i]) == 0);
        job.after = &futures[i];
        job.after_count = is_chain;
    }
    for (int64_t i = 0; i < count; i++) {
        expect(ws_wait(futures[i], -1) == 0);
        ws_future_free(futures[i]);
    }
    free(futures);
}

static int next_item(void *left, ws_range *item)
{
    *item = (ws_range){ left, sizeof(int64_t), 0 };
    return (*(int64_t *)left)-- > 0;
}

static void have_items(int64_t count)
{
    int64_t left = count, seen = 0;
    ws_job job = WS_JOB(.result = &seen, .result_size = sizeof seen);
    expect(ws_parallel_foreach(open_client("count", &job.callback), &job, next_item, &left) == 0);
    expect(seen == count);
}

int main(int argc, char **argv)
{
    const int64_t count = argc == 3 ? strtoll(argv[2], NULL, 10) : 0;
    if (count <= 0)
        errx(2, "usage: growth clients|jobs|futures|items COUNT");
    const uint64_t start = now_ns();
    if (strcmp(argv[1], "clients") == 0)
        have_clients(count);
    else if (strcmp(argv[1], "items") == 0)
        have_items(count);
    else
        have_futures(count, strcmp(argv[1], "futures") == 0);
    printf("%" PRIu64 "\n", now_ns() - start);
    return fflush(stdout) != 0 || getchar() != EOF;
}
