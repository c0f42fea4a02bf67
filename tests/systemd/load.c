/* load FILE ALLOWED: runs short sums until FILE exists. ALLOWED of them may get -ECONNRESET. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <ws/client.h>

#define COUNT 100000

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: load FILE ALLOWED");
    long allowed = strtol(argv[2], NULL, 10);
    ws_client *client;
    ws_callback_id sum;
    int64_t *x = NULL, total;
    if (ws_connect("/run/wsd/socket", &client) || ws_resolve(client, "stock", "sum_i64", &sum) ||
        !(x = ws_alloc(client, COUNT * sizeof *x)))
        errx(1, "%s", ws_last_error());
    for (int64_t i = 0; i < COUNT; i++)
        x[i] = i;

    const ws_range range = WS_RANGE(x, COUNT);
    const ws_job job = WS_JOB(.callback = sum, .end = COUNT, .ranges = &range, .range_count = 1,
                              .result = &total, .result_size = sizeof total);
    while (access(argv[1], F_OK) < 0) {
        total = 0;
        const int r = ws_parallel_for(client, &job);
        if (r != 0 && (r != -ECONNRESET || allowed-- == 0))
            errx(1, "%s", ws_last_error());
        if (r == 0 && total != (int64_t)COUNT * (COUNT - 1) / 2)
            errx(1, "the sum is wrong");
    }
    ws_disconnect(client);
}
