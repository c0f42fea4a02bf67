/*
 * A caller is the state of one call of ws_parallel_for(). Programs run the same loop over and over,
 * and checking the job would be most of what a short loop costs. So the client keeps a caller that
 * has ended, with its slot and its buffers. A job with the same callback and buffers reuses it, and
 * only its bounds and ranges are checked again.
 */
#pragma once

#include "libclient/handle/handle.h"
#include "libclient/local/local_code.h"
#include "libclient/local/serial_job.h"

/*
 * A run of cheap loops of one callback that follow each other closely. After the checks, reading
 * the clock is a short loop's largest cost, so each loop in a streak reads it only once, after its
 * first chunk. The time between two readings bounds both that chunk and the rest of the previous
 * loop.
 */
struct streak {
    const struct callback *callback;
    /* When the last loop read the clock. */
    uint64_t last_read_ns;
    /* Whether that reading came soon after the one before it. */
    bool was_close;
};

struct caller {
    /* The fields in this group stay valid while the client keeps the caller. */
    struct call call; /* This comes first, because the client frees a kept caller by its call. */
    ws_client *client;
    struct streak streak;
    /*
     * These three describe the job that was checked. They are valid while the call has a session.
     */
    ws_job job;
    struct outgoing_job outgoing;
    struct ring *ring;
    bool is_local_ready; /* Whether the next two fields have been set up. */
    struct serial_job local;
    struct strand strand;

    /* The fields in this group are reset for each call. */
    struct channel_ring *counts; /* The ring whose counters include this call, or NULL. */
    bool offered;
    struct span_end front;
    struct pace pace;
    uint64_t cpu_ns;
    uint64_t guessed_ns; /* The forecast, which stands in for cpu_ns if the loop was not timed. */
    const void *result;  /* Valid once the job has succeeded. */

    /* The fields in this group are set only when they are needed. */
    uint64_t now;
    uint32_t workers;                 /* How many workers the loop's span was cut for. */
    uint32_t skipped;                 /* The seat left asleep for the caller, or NO_SEAT. */
    struct thread_state thread_state; /* The program's state, to restore after helping. */
    alignas(16) uint8_t args[SLOT_ARGS_SIZE];
    alignas(16) uint8_t accumulator[SLOT_RESULT_SIZE];
};

/* All of these functions need the client's lock. */

/* Sets *out to a caller for the job. It reuses the checks of a kept caller with a like job. */
int caller_begin(ws_client *client, const ws_job *job, struct caller **out, struct error *error);

/* Gives up the caller's slot, so that its job goes over the socket instead. */
void caller_give_up_slot(struct caller *caller);

/* Delivers the result if the job has succeeded. Then it keeps the caller for reuse, or frees it. */
void caller_end(struct caller *caller, bool has_succeeded);
