#include "libclient/jobs/proxy.h"

#include "libclient/jobs/socket_submit.h"

int proxies_submit(struct connection *connection, ws_future *const *futures, size_t count,
                   struct error *error)
{
    CLEANUP(freep)
    struct outgoing_job *outgoing = malloc(MIN(count, CHANNEL_SLOTS) * sizeof *outgoing);
    size_t needed = 0;
    int r = outgoing ? 0 : fail_memory(error);
    for (size_t i = 0; r == 0 && i < count; i++) {
        ws_future *future = futures[i];
        if (!future || !future->call.slot || future->proxy.id)
            continue;
        if (connection_expect(connection, &future->proxy, UINT64_MAX) < 0)
            r = fail_memory(error);
        else
            outgoing[needed++] = (struct outgoing_job){ .ticket = &future->proxy,
                                                        .after = &futures[i],
                                                        .after_count = 1,
                                                        .spec.rank = future->call.rank };
    }
    uint64_t post = 0;
    if (r == 0 && needed)
        r = socket_submit_post(connection, outgoing, needed, &post, error);
    for (size_t i = 0; i < needed; i++) {
        if (r < 0)
            connection_forget(connection, outgoing[i].ticket);
        else
            (*outgoing[i].after)->last_post = post;
    }
    return r;
}
