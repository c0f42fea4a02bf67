/*
 * Starts, stops and reads the pool's trace. The pool records one trace at a time, for one client.
 * All of this is for the control thread.
 */
#pragma once

#include "daemon/workers/worker_state.h"

struct tracing {
    struct workers *workers;
    /* The id of the client that is to read the trace, or 0 if there is no trace. */
    uint64_t reader;
    uint64_t started_ns;
    uint32_t seat_count; /* The size of the pool when the trace started. */
    /* The position of the next stretch to be read. */
    uint32_t seat;
    size_t index;
};

/* Starts a trace for the client with that id, and discards any earlier trace. */
void tracing_start(struct tracing *tracing, uint64_t reader);

/* Stops recording, and returns how many stretches were dropped. It may be called again. */
uint64_t tracing_stop(struct tracing *tracing);

/*
 * Borrows the next stretch of a stopped trace, or returns NULL at its end. The stretch belongs to
 * the seat tracing->seat.
 */
struct stretch *tracing_next(struct tracing *tracing);

/* Discards the trace, if it is this reader's. */
void tracing_release(struct tracing *tracing, uint64_t reader);
