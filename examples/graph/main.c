/*
 * graph: submits a graph of jobs at once, and prints each result from a poll loop as it arrives.
 *
 *     count_up ─┬─ sum ── mean ─┬─ variance ─┐
 *               │               └────────────┤
 *               └─ max ──────────────────────┴─ score
 */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <ws/client.h>

#define COUNT   1000001
#define MOMENTS "$ORIGIN/moments.so"

enum {
    COUNT_UP,
    SUM,
    MAXIMUM,
    MEAN,
    VARIANCE,
    SCORE,
    NODES
};

static struct node {
    const char *module, *name;
    size_t input_count;
    int inputs[3];
    ws_future *future;
    double value;
} nodes[NODES] = {
    [COUNT_UP] = { MOMENTS, "count_up", .input_count = 0 },
    [SUM] = { "stock", "sum_f64", 1, .inputs = { COUNT_UP } },
    [MAXIMUM] = { "stock", "max_f64", 1, .inputs = { COUNT_UP } },
    [MEAN] = { MOMENTS, "mean", 1, .inputs = { SUM } },
    [VARIANCE] = { MOMENTS, "variance", 1, .inputs = { MEAN } },
    [SCORE] = { MOMENTS, "score", 3, .inputs = { MAXIMUM, MEAN, VARIANCE } },
};

static void check(bool failed)
{
    if (failed)
        errx(EXIT_FAILURE, "%s", ws_last_error());
}

static void submit(ws_client *client, const ws_range *numbers, struct node *node)
{
    ws_future *after[3];
    for (size_t i = 0; i < node->input_count; i++)
        after[i] = nodes[node->inputs[i]].future;
    ws_job job = WS_JOB(.end = COUNT, .ranges = numbers, .range_count = 1, .after = after,
                        .after_count = node->input_count, .user_data = node);
    if (node->input_count) {
        job.result = &node->value;
        job.result_size = sizeof node->value;
        job.flags = WS_NOTIFY;
    }
    check(ws_resolve(client, node->module, node->name, &job.callback) ||
          ws_submit(client, &job, &node->future));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        errx(2, "usage: %s", argv[0]);
    ws_client *client;
    check(ws_connect(NULL, &client));
    const ws_range numbers = WS_RANGE((double *)ws_alloc(client, COUNT * sizeof(double)), COUNT);
    struct pollfd completions = { .fd = ws_completion_fd(client), .events = POLLIN };
    check(!numbers.data || completions.fd < 0);
    for (int i = 0; i < NODES; i++)
        submit(client, &numbers, &nodes[i]);

    /* A real program would have its sockets and timers in this poll too. */
    for (int left = NODES - 1; left > 0;) {
        poll(&completions, 1, -1);
        ws_future *future;
        for (int r; (r = ws_next_completed(client, &future)) != 0; left--) {
            check(r < 0 || ws_wait(future, 0));
            const struct node *node = ws_future_data(future);
            printf("%s %.3f\n", node->name, node->value);
        }
    }
    for (int i = 0; i < NODES; i++)
        ws_future_free(nodes[i].future);
    ws_disconnect(client);
    return EXIT_SUCCESS;
}
