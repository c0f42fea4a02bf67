/* actors' module: each hop of each message is a follow-up, and the job ends with the last. */
#include "route.h"

#include <errno.h>
#include <stdatomic.h>
#include <ws/module.h>

struct message {
    uint64_t state, hops_left;
};

static int deliver(ws_task *task, void *arg)
{
    struct message *message = arg;
    const ws_range receipts = ws_task_range(task, 0);
    message->state = route_step(message->state);
    const uint64_t actor = route_actor(message->state, receipts.size / sizeof(uint64_t));
    atomic_fetch_add_explicit((_Atomic uint64_t *)receipts.data + actor, 1, memory_order_relaxed);
    return --message->hops_left ? -ws_spawn(task, deliver, message, sizeof *message) : 0;
}

static int send_all(ws_task *task)
{
    const struct actors_args *args = ws_args(task);
    int result = ws_task_range(task, 0).size < sizeof(uint64_t) ? EINVAL : 0;
    for (uint64_t i = 0; i < args->messages && args->hops && result == 0; i++)
        result =
            -ws_spawn(task, deliver, &(struct message){ i, args->hops }, sizeof(struct message));
    return result;
}

WS_MODULE({ .name = "send",
            .task = send_all,
            .args_size = sizeof(struct actors_args),
            .range_count = 1,
            .ranges = { { .align = sizeof(uint64_t) } } });
