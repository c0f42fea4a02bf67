/* The one trace that the pool can record at a time, and the client that is to read it. */
#pragma once

#include "daemon/workers/worker_state.h"

struct tracing {
    struct workers *workers;
    uint64_t reader; /* Its id, or 0. */
    uint64_t started_ns;
    uint32_t seat_count; /* When it started. */
    /* How far it has been read. */
    uint32_t seat;
    size_t index;
};

/* Discards any earlier trace. */
void tracing_start(struct tracing *tracing, uint64_t reader);

/* Returns how many stretches were dropped. Harmless the second time. */
uint64_t tracing_stop(struct tracing *tracing);

/* Once it has stopped: borrows the next stretch, which is of tracing->seat; or gives NULL. */
struct stretch *tracing_next(struct tracing *tracing);

/* Discards the trace, if it is this reader's. */
void tracing_release(struct tracing *tracing, uint64_t reader);
