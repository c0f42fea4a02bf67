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

static uint64_t *open_client(const struct body_args *args)
{
    const char *name = args->kind == BODY_REDUCTION                           ? "sum"
                       : args->kind == BODY_FILL || args->kind == BODY_REFILL ? "fill"
                                                                              : "body";
    uint64_t *items = NULL;
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/body.so", name, &callback) ||
        !(items = ws_alloc(client, (size_t)body_words(args) * sizeof *items)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return items;
}

uint64_t *pool_open(const char *variant, const struct body_args *args)
{
    flags = strcmp(variant, "offload") == 0 ? WS_OFFLOAD : 0;
    priority = strcmp(variant, "urgent") == 0  ? WS_URGENT
               : strcmp(variant, "batch") == 0 ? WS_BATCH
                                               : WS_NORMAL;
    for (int i = 1; strcmp(variant, "crowd") == 0 && i < 500; i++)
        pool_run(args, open_client(args));
    return open_client(args);
}

uint64_t pool_run(const struct body_args *args, uint64_t *items)
{
    const ws_range range = WS_RANGE(items, body_words(args));
    const bool reduces = args->kind == BODY_REDUCTION;
    uint64_t sum = 0;
    if (ws_parallel_for(client, &WS_JOB(.callback = callback, .end = args->count, .ranges = &range,
                                        .range_count = 1, .args = args, .args_size = sizeof *args,
                                        .result = reduces ? &sum : NULL,
                                        .result_size = reduces ? sizeof sum : 0,
                                        .priority = priority, .flags = flags)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return sum;
}
