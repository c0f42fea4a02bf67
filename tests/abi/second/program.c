/* Makes each call that the second release added to <ws/client.h>. */
#include <err.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <ws/client.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, ws_last_error()))

static _Atomic int64_t total;

static int count(int64_t begin, int64_t end, void *factor)
{
    total += (end - begin) * *(const int64_t *)factor;
    return 0;
}

static int count_nested(void *factor)
{
    return ws_loop(0, 100, count, factor);
}

static void count_release(void *factor)
{
    count(0, 1, factor);
}

static int add(int64_t begin, int64_t end, void **partial, void *unused)
{
    (void)unused;
    if (!*partial && !(*partial = calloc(1, sizeof(int64_t))))
        return 1;
    for (int64_t i = begin; i < end; i++)
        *(int64_t *)*partial += i;
    return 0;
}

static void merge(void *left, void *right, void *unused)
{
    (void)unused;
    *(int64_t *)left += *(int64_t *)right;
    free(right);
}

static int add_items(ws_task *task, int64_t begin, int64_t end)
{
    const int64_t *x = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        *(int64_t *)ws_result(task) += x[i];
    return 0;
}

static void use_closures(void)
{
    int64_t one = 1, three = 3;
    const ws_options options = WS_OPTIONS(.min_grain = 7, .priority = WS_BATCH, .max_workers = 2,
                                          .flags = WS_DETERMINISTIC | WS_KEEP_PRIORITY);
    EXPECT(ws_loop_with(&options, 0, 1000, count, &three) == 0 && total == 3000);
    EXPECT(ws_invoke(&options, count_nested, &one, count_nested, &three) == 0 && total == 3400);

    void *sum;
    EXPECT(ws_reduce(&options, 0, 1000, add, merge, NULL, &sum) == 0 && *(int64_t *)sum == 499500);
    free(sum);

    ws_group *group;
    EXPECT(ws_group_new(&options, &group) == 0);
    EXPECT(ws_group_run(group, count_nested, count_release, &one) == 0);
    EXPECT(ws_group_wait(group) == 0 && total == 3501);
    ws_group_cancel(group);
    EXPECT(ws_group_wait(group) == -ECANCELED);
    ws_group_free(group);
}

/* The module's task adds 531441 and 1000 to its input. */
static void use_local_callback(void)
{
    ws_client *client;
    ws_callback_id local, tree;
    const ws_entry entry = {
        .loop = add_items, .range_count = 1, .result_size = sizeof(int64_t), .combine = ws_sum_i64
    };
    EXPECT(ws_connect(NULL, &client) == 0 && ws_resolve_local(client, &entry, &local) == 0);
    EXPECT(ws_resolve(client, "$ORIGIN/module.so", "tree", &tree) == 0);

    const int64_t x[] = { 1, 2, 3, 4 };
    const ws_range range = WS_RANGE(x, 4);
    int64_t result = 0;
    ws_future *sum;
    EXPECT(ws_submit(client,
                     &WS_JOB(.callback = local, .end = 4, .ranges = &range, .range_count = 1,
                             .flags = WS_KEEP_PRIORITY),
                     &sum) == 0);
    EXPECT(ws_parallel_for(client, &WS_JOB(.callback = tree, .after = &sum, .after_count = 1,
                                           .result = &result, .result_size = sizeof result)) == 0);
    EXPECT(result == 10 + 1000 + 531441);
    ws_future_free(sum);
    ws_disconnect(client);
}

static int count_cells(ws_rect part, void *unused)
{
    (void)unused;
    total += (part.row_end - part.row_begin) * (part.column_end - part.column_begin);
    return 0;
}

static int count_evens(int64_t begin, int64_t end, void *unused)
{
    (void)unused;
    for (int64_t i = begin; i < end; i += 2)
        total++;
    return 0;
}

static int64_t find_from_700(int64_t begin, int64_t end, void *unused)
{
    (void)unused;
    return end <= 700 ? end : begin > 700 ? begin : 700;
}

static void use_shapes(void)
{
    int64_t found;
    total = 0;
    EXPECT(ws_loop_step(NULL, 0, 99, 2, count_evens, NULL) == 0 && total == 50);
    EXPECT(ws_loop_2d(NULL, (ws_rect){ 0, 10, 5, 25 }, 4, 0, count_cells, NULL) == 0);
    EXPECT(total == 250);
    EXPECT(ws_find_first(NULL, 0, 1000, find_from_700, NULL, &found) == 0 && found == 700);
}

static void use_files_and_failures(void)
{
    ws_client *client;
    EXPECT(ws_connect(NULL, &client) == 0);
    char *text = ws_alloc_flags(client, 4096, WS_EXPORT);
    const int fd = ws_export_fd(client, text);
    ws_range same;
    EXPECT(fd >= 0 && ws_map_fd(client, fd, &same) == 0 && close(fd) == 0);
    *(char *)same.data = 'x';
    EXPECT(text[0] == 'x');

    ws_job job = WS_JOB(.flags = WS_INTERRUPTIBLE);
    EXPECT(ws_resolve(client, "$ORIGIN/second.so", "fail", &job.callback) == 0);
    EXPECT(ws_parallel_for(client, &job) == 7 && strstr(ws_last_error(), "the sum is 918"));
    EXPECT(ws_unload(client, job.callback) == 0);
    ws_disconnect(client);
}

int main(void)
{
    use_closures();
    use_local_callback();
    use_shapes();
    use_files_and_failures();
}
