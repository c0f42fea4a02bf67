/*
 * wsd with a module: by default, or in the variant "offload". The variant "crowd" also opens 500
 * idle clients, which have each run a loop.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ws/client.h>

#include "bench/runner.h"

static ws_client *client;
static ws_callback_id callbacks[BODY_CALLBACKS];
static uint64_t flags;

static uint64_t *open_client(enum body_kind kind, int64_t words)
{
    const char *entry = kind == BODY_REDUCTION                     ? "sum"
                        : kind == BODY_FILL || kind == BODY_REFILL ? "fill"
                                                                   : "body";
    int r = ws_connect(NULL, &client);
    for (int i = 0; r == 0 && i < BODY_CALLBACKS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%s%d", entry, i);
        r = ws_resolve(client, "$ORIGIN/body.so", name, &callbacks[i]);
    }
    uint64_t *room = r == 0 ? ws_alloc(client, (size_t)words * sizeof *room) : NULL;
    if (!room)
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return room;
}

uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words)
{
    flags = strcmp(variant, "offload") == 0 ? WS_OFFLOAD : 0;
    const struct body_args args = { .kind = BODY_EMPTY, .count = 1 };
    for (int i = 0; strcmp(variant, "crowd") == 0 && i < 500; i++)
        pool_run(&args, open_client(BODY_EMPTY, body_words(&args)));
    return open_client(kind, words);
}

uint64_t pool_run(const struct body_args *args, uint64_t *array)
{
    const ws_range range = WS_RANGE(array, body_words(args));
    const bool reduces = args->kind == BODY_REDUCTION;
    uint64_t sum = 0;
    if (ws_parallel_for(client, &WS_JOB(.callback = callbacks[args->callback], .end = args->count,
                                        .ranges = &range, .range_count = 1, .args = args,
                                        .args_size = sizeof *args, .result = reduces ? &sum : NULL,
                                        .result_size = reduces ? sizeof sum : 0, .flags = flags)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return sum;
}
