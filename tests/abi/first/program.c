/* Runs module.c's callbacks, through the first release's ws_job. */
#include <err.h>
#include <ws/client.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, ws_last_error()))

static int next(void *state, ws_range *item)
{
    int64_t *left = state;
    *item = WS_RANGE(left, 1);
    return (*left)-- > 0;
}

static int sink(void *state, const void *data, size_t size)
{
    *(int64_t *)state += *(const int64_t *)data;
    return size != sizeof(int64_t);
}

int main(void)
{
    ws_client *client;
    ws_callback_id add, number, tree;
    EXPECT(ws_connect(NULL, &client) == 0);
    EXPECT(ws_resolve(client, "$ORIGIN/module.so", "add", &add) == 0);
    EXPECT(ws_resolve(client, "$ORIGIN/module.so", "number", &number) == 0);
    EXPECT(ws_resolve(client, "$ORIGIN/module.so", "tree", &tree) == 0);

    const int64_t x[] = { 1, 2, 3, 4 }, factor = 5;
    const ws_range range = WS_COPY_RANGE(x, 4, WS_COPY_IN);
    int64_t result = 0, left = 100, emitted = 0;
    ws_future *sum;
    EXPECT(
        ws_submit(client,
                  &WS_JOB(.callback = add, .begin = 1, .end = 4, .ranges = &range, .range_count = 1,
                          .args = &factor, .args_size = sizeof factor, .priority = WS_URGENT,
                          .timeout_ms = 60000, .flags = WS_DETERMINISTIC, .user_data = &left),
                  &sum) == 0);
    EXPECT(ws_future_data(sum) == &left);
    EXPECT(ws_parallel_for(client, &WS_JOB(.callback = tree, .after = &sum, .after_count = 1,
                                           .result = &result, .result_size = sizeof result)) == 0);
    EXPECT(result == 45 + 1000 + 531441);
    ws_future_free(sum);

    EXPECT(ws_parallel_foreach(client,
                               &WS_JOB(.callback = number, .max_prefetch = 7, .result = &result,
                                       .result_size = sizeof result, .sink = sink,
                                       .sink_state = &emitted, .max_workers = 2),
                               next, &left) == 0);
    EXPECT(result == 99 && emitted == 9900);
    ws_disconnect(client);
}
