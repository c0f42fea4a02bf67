/* actors: messages hop between actors in the pool, and a serial walk checks the counts. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <ws/client.h>

#include "route.h"

#define ACTORS   1000
#define MESSAGES 200

int main(int argc, char **argv)
{
    char *end = "";
    const long hops = argc > 1 ? strtol(argv[1], &end, 10) : 100000;
    if (argc > 2 || *end || hops < 1)
        errx(2, "usage: actors [HOPS]");

    static uint64_t receipts[ACTORS];
    const struct actors_args args = { MESSAGES, (uint64_t)hops };
    const ws_range range = WS_COPY_RANGE(receipts, ACTORS, WS_COPY_OUT);
    ws_job job =
        WS_JOB(.ranges = &range, .range_count = 1, .args = &args, .args_size = sizeof args);
    ws_client *client;
    if (ws_connect(NULL, &client) ||
        ws_resolve(client, "$ORIGIN/route.so", "send", &job.callback) ||
        ws_parallel_for(client, &job))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    ws_disconnect(client);

    static uint64_t expected[ACTORS];
    for (uint64_t message = 0; message < MESSAGES; message++)
        for (uint64_t hop = 0, state = message; hop < args.hops; hop++)
            expected[route_actor(state = route_step(state), ACTORS)]++;
    uint64_t total = 0;
    for (int actor = 0; actor < ACTORS; total += receipts[actor++])
        if (receipts[actor] != expected[actor])
            errx(EXIT_FAILURE, "actor %d has the wrong count", actor);
    printf("%" PRIu64 " receipts\n", total);
    return EXIT_SUCCESS;
}
