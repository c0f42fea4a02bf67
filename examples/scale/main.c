#include <err.h>
#include <stdio.h>
#include <ws/client.h>

int main(void)
{
    const int64_t n = 1000000;
    const float factor = 2;
    ws_client *client;
    ws_callback_id scale;
    if (ws_connect(NULL, &client) || ws_resolve(client, "$ORIGIN/scale.so", "scale", &scale))
        errx(1, "%s", ws_last_error());
    float *x = (float *)ws_alloc(client, n * sizeof *x);
    if (!x)
        errx(1, "%s", ws_last_error());
    for (int64_t i = 0; i < n; i++)
        x[i] = (float)i;

    const ws_range range = WS_RANGE(x, n);
    const ws_job job = WS_JOB(.callback = scale, .end = n, .ranges = &range, .range_count = 1,
                              .args = &factor, .args_size = sizeof factor);
    if (ws_parallel_for(client, &job))
        errx(1, "%s", ws_last_error());
    printf("%.0f\n", x[n - 1]);
    ws_disconnect(client);
}
