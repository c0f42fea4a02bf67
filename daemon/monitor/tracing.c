#include "daemon/monitor/tracing.h"

/*
 * The seats share MOST_STRETCHES, which take about 136 MiB. In a pool of more than 64 seats, each
 * gets LEAST_STRETCHES_IN_SEAT instead.
 */
#define MOST_STRETCHES          (1 << 20)
#define LEAST_STRETCHES_IN_SEAT (1 << 14)

void tracing_start(struct tracing *tracing, uint64_t reader)
{
    struct pool *pool = tracing->workers->pool;
    tracing_release(tracing, tracing->reader);
    *tracing = (struct tracing){ tracing->workers, reader, now_ns(), pool->seat_count, 0, 0 };
    const size_t most = MAX(MOST_STRETCHES / tracing->seat_count, LEAST_STRETCHES_IN_SEAT);
    for (uint32_t seat = 0; seat < tracing->seat_count; seat++)
        trace_set_limit(&pool->seats[seat].trace, most);
}

uint64_t tracing_stop(struct tracing *tracing)
{
    workers_meter(tracing->workers);
    uint64_t dropped = 0;
    for (uint32_t seat = 0; seat < tracing->seat_count; seat++) {
        trace_set_limit(&tracing->workers->pool->seats[seat].trace, 0);
        dropped += tracing->workers->pool->seats[seat].trace.dropped;
    }
    return dropped;
}

struct stretch *tracing_next(struct tracing *tracing)
{
    for (; tracing->seat < tracing->seat_count; tracing->seat++, tracing->index = 0) {
        const struct trace *trace = &tracing->workers->pool->seats[tracing->seat].trace;
        if (tracing->index < trace->count)
            return &trace->stretches[tracing->index++];
    }
    return NULL;
}

void tracing_release(struct tracing *tracing, uint64_t reader)
{
    if (tracing->reader != reader)
        return;
    for (uint32_t seat = 0; seat < tracing->seat_count; seat++)
        trace_clear(&tracing->workers->pool->seats[seat].trace);
    *tracing = (struct tracing){ .workers = tracing->workers };
}
