#include "daemon/pool/trace.h"

void trace_set_limit(struct trace *trace, size_t most)
{
    HOLD_LOCK(&trace->lock);
    atomic_store_explicit(&trace->most, most, memory_order_relaxed);
}

void trace_clear(struct trace *trace)
{
    trace_set_limit(trace, 0);
    free(trace->stretches);
    trace->stretches = NULL;
    trace->count = trace->room = trace->dropped = 0;
}

static bool make_room(struct trace *trace)
{
    if (trace->count < trace->room)
        return true;
    const size_t room = MIN(2 * trace->room + 1024, trace->most);
    struct stretch *larger =
        room > trace->room ? reallocarray(trace->stretches, room, sizeof *larger) : NULL;
    if (larger) {
        trace->stretches = larger;
        trace->room = room;
    }
    return larger;
}

void trace_add(struct trace *trace, const struct client_identity *client, uint64_t job,
               const char *callback, uint64_t start_ns, uint64_t end_ns)
{
    HOLD_LOCK(&trace->lock);
    if (!trace_is_on(trace))
        return;
    struct stretch *last = trace->count ? &trace->stretches[trace->count - 1] : NULL;
    const bool is_same_job = trace->count && last->job == job && last->client.id == client->id;
    if (is_same_job && last->end_ns == start_ns) {
        last->end_ns = end_ns;
    } else if (is_same_job && last->start_ns == end_ns) {
        /* A worker and the control thread both read a meter, and the later one got here first. */
        last->start_ns = start_ns;
    } else if (make_room(trace)) {
        struct stretch *next = &trace->stretches[trace->count++];
        *next = (struct stretch){ start_ns, end_ns, *client, job, "" };
        strncat(next->callback, callback, sizeof next->callback - 1);
    } else {
        trace->dropped++;
    }
}
