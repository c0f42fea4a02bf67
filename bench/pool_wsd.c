/*
 * wsd: by default, or in the variant "offload", "urgent" or "batch". The variant "crowd" opens 500
 * clients, and runs a loop on each.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <ws/client.h>

#include "bench/runner.h"

static ws_client *client;
static ws_callback_id callback;
static uint64_t flags;
static int64_t priority;

static uint64_t *open_client(int64_t count)
{
    uint64_t *items = NULL;
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/body.so", "body", &callback) ||
        !(items = ws_alloc(client, (size_t)count * sizeof *items)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return items;
}

uint64_t *pool_open(const char *variant, int64_t count)
{
    flags = strcmp(variant, "offload") == 0 ? WS_OFFLOAD : 0;
    priority = strcmp(variant, "urgent") == 0  ? WS_URGENT
               : strcmp(variant, "batch") == 0 ? WS_BATCH
                                               : WS_NORMAL;
    for (int i = 1; strcmp(variant, "crowd") == 0 && i < 500; i++)
        pool_run(open_client(count), count);
    return open_client(count);
}

void pool_run(uint64_t *items, int64_t count)
{
    const ws_range range = WS_RANGE(items, count);
    if (ws_parallel_for(client, &WS_JOB(.callback = callback, .end = count, .ranges = &range,
                                        .range_count = 1, .priority = priority, .flags = flags)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
}
