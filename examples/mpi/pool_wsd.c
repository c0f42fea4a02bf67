/* Each rank is a client of its node's pool. */
#include <err.h>
#include <stdlib.h>
#include <ws/client.h>

#include "band.h"

static ws_client *client;
static ws_callback_id iterate;

int pool_open(void)
{
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/band.so", "iterate", &iterate))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return ws_worker_count(client);
}

uint64_t pool_iterations(double width, int64_t begin, int64_t end)
{
    uint64_t total;
    if (ws_parallel_for(client, &WS_JOB(.callback = iterate, .begin = begin, .end = end,
                                        .args = &width, .args_size = sizeof width, .result = &total,
                                        .result_size = sizeof total)))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return total;
}
