#include <err.h>
#include <stdlib.h>
#include <ws/client.h>

#include "plates.h"

static ws_client *client;
static ws_callback_id step;

float *plates_new(int32_t size)
{
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/stencil.so", "step", &step))
        errx(EXIT_FAILURE, "%s", ws_last_error());
    float *plates = ws_alloc(client, 2 * sizeof(float) * (size_t)size * (size_t)size);
    if (!plates)
        errx(EXIT_FAILURE, "%s", ws_last_error());
    return plates;
}

void plates_free(float *plates)
{
    ws_free(client, plates);
    ws_disconnect(client);
}

void plates_step(const float *from, float *to, int32_t size)
{
    const int64_t cells = (int64_t)size * size;
    const ws_range ranges[] = { WS_RANGE(from, cells), WS_RANGE(to, cells) };
    const ws_job job = WS_JOB(.callback = step, .begin = 1, .end = size - 1, .ranges = ranges,
                              .range_count = 2, .args = &size, .args_size = sizeof size);
    if (ws_parallel_for(client, &job))
        errx(EXIT_FAILURE, "%s", ws_last_error());
}
