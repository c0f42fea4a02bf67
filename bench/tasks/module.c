/* The task workloads as a module, for the benchmark and the tests. */
#include "bench/tasks/module.h"

#include "examples/actors/route.h"

#define CONTEXT ws_task
#define JOIN2   ws_join2
#include "bench/tasks/trees.h"

static int tree_by_join2(ws_task *task)
{
    *(struct tree_answer *)ws_result(task) =
        solve_tree(task, *(const struct tree_args *)ws_args(task));
    return 0;
}

static int uneven(ws_task *task, int64_t begin, int64_t end)
{
    uint64_t sum = 0;
    for (int64_t i = begin; i < end; i++)
        sum += uneven_item(i);
    *(uint64_t *)ws_result(task) += sum;
    return 0;
}

static int stream(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);)
        *(uint64_t *)ws_result(task) += burn(*(const uint64_t *)item.data, STREAM_STEPS);
    return 0;
}

struct message {
    uint64_t state, hops_left;
};

/* A hop of the actors' messages, without the counter that all threads share. */
static int hop(ws_task *task, void *arg)
{
    struct message *message = arg;
    message->state = route_step(message->state);
    if (--message->hops_left)
        return -ws_spawn(task, hop, message, sizeof *message);
    __atomic_fetch_add((uint64_t *)ws_result(task), message->state, __ATOMIC_RELAXED);
    return 0;
}

static int hops(ws_task *task)
{
    int r = 0;
    for (uint64_t i = 0; i < MESSAGES && r == 0; i++)
        r = ws_spawn(task, hop, &(struct message){ i, HOPS }, sizeof(struct message));
    return -r;
}

static int one(ws_task *task)
{
    *(uint64_t *)ws_result(task) = 1;
    return 0;
}

/* clang-format off */
#define TREE .args_size = sizeof(struct tree_args), .result_size = sizeof(struct tree_answer)

WS_MODULE(
    { .name = "join2", .task = tree_by_join2, TREE },
    { .name = "fork", .task = tree_by_fork, TREE },
    { .name = "uneven", .loop = uneven, .result_size = sizeof(uint64_t), .combine = ws_sum_u64 },
    { .name = "stream", .each = stream, .result_size = sizeof(uint64_t), .combine = ws_sum_u64 },
    { .name = "hops", .task = hops, .result_size = sizeof(uint64_t) },
    { .name = "one", .task = one, .result_size = sizeof(uint64_t) });
/* clang-format on */
