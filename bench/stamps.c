/* Usage: stamps module|local FILE. Runs an endless loop that keeps a struct stamps in the file. */
#include "bench/stamps.h"

#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <ws/client.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: stamps module|local FILE");
    ws_client *client;
    ws_range file;
    ws_job job = WS_JOB(.end = INT32_MAX, .ranges = &file, .range_count = 1);
    const ws_entry entry = { .loop = stamp, .range_count = 1 };
    if (ws_connect(NULL, &client) || ws_map_fd(client, open(argv[2], O_RDWR | O_CLOEXEC), &file) ||
        (strcmp(argv[1], "local") == 0
             ? ws_resolve_local(client, &entry, &job.callback)
             : ws_resolve(client, "$ORIGIN/stamps.so", "stamp", &job.callback)) ||
        ws_parallel_for(client, &job))
        errx(1, "%s", ws_last_error());
}
