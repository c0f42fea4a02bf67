/* The StartTrace and ReadTrace requests. */
#include "daemon/requests/handlers.h"

#define STRETCHES_PER_REPLY 4096

/* After this long, any client may replace a trace with its own. An operator may do so at once. */
#define EXCLUSIVE_NS (60 * SECOND)

int request_start_trace(struct client *client, struct error *error)
{
    struct tracing *tracing = &daemon_of(client)->tracing;
    if (tracing->reader && !client->peer.is_operator &&
        now_ns() - tracing->started_ns < EXCLUSIVE_NS)
        return fail(error, -EBUSY, "another trace is being recorded; try again in a minute");
    tracing_start(tracing, client->account.identity.id);
    return 0;
}

static void describe(Wsd__Stretch *out, struct stretch *stretch, const struct tracing *tracing,
                     const struct peer *reader)
{
    const uint64_t start_ns = MAX(stretch->start_ns, tracing->started_ns);
    wsd__stretch__init(out);
    WIRE_SET(out, worker, tracing->seat);
    WIRE_SET(out, start_ns, start_ns - tracing->started_ns);
    WIRE_SET(out, ns, MAX(stretch->end_ns, start_ns) - start_ns);
    if (!peer_may_see(reader, stretch->client.uid))
        return;
    WIRE_SET(out, client, stretch->client.id);
    WIRE_SET(out, pid, (uint32_t)stretch->client.pid);
    WIRE_SET(out, job, stretch->job);
    out->client_name = stretch->client.name;
    out->callback = stretch->callback;
}

int request_read_trace(struct client *client, uint64_t id, struct error *error)
{
    struct tracing *tracing = &daemon_of(client)->tracing;
    if (tracing->reader != client->account.identity.id)
        return fail(error, -EINVAL,
                    "this client has started no trace, or another has displaced it");
    CLEANUP(freep) Wsd__Stretch *stretches = calloc(STRETCHES_PER_REPLY, sizeof *stretches);
    CLEANUP(freep) Wsd__Stretch **list = calloc(STRETCHES_PER_REPLY, sizeof(Wsd__Stretch *));
    if (!stretches || !list)
        return fail_memory(error);

    Wsd__Trace trace = WSD__TRACE__INIT;
    WIRE_SET(&trace, dropped, tracing_stop(tracing));
    trace.stretches = list;
    struct stretch *stretch;
    for (size_t i = 0; i < STRETCHES_PER_REPLY && (stretch = tracing_next(tracing)); i++)
        describe(list[trace.n_stretches++] = &stretches[i], stretch, tracing, &client->peer);

    client_send(client, id, REPLY(TRACE, trace, &trace));
    if (!trace.n_stretches)
        tracing_release(tracing, client->account.identity.id);
    return 0;
}
