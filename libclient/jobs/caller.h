/*
 * One call of ws_parallel_for(), as its thread sees it. Programs run the same loop over and over,
 * and checking it would be most of what a short one costs. So the client keeps a caller that has
 * ended, with its slot and its buffers, and an identical job takes it as it is.
 */
#pragma once

#include "libclient/handle/handle.h"
#include "libclient/local/local_code.h"
#include "libclient/local/local_job.h"

/*
 * Reading the clock is the next largest cost. While cheap loops of one callback follow each other
 * closely, each reads it only once, which bounds its own start and the rest of the loop before.
 */
struct streak {
    const struct callback *callback;
    uint64_t look_ns;
    bool holds;
};

struct caller {
    /* These last while it is kept. */
    struct call call; /* This comes first, because the client frees a kept caller by its call. */
    ws_client *client;
    struct streak streak;
    /* These three are a checked job's, for as long as the call has a session. */
    ws_job job;
    struct outgoing_job outgoing;
    struct ring *ring;
    bool can_help;    /* Whether the next three have been set up. */
    uint32_t workers; /* How many workers the loop's span was cut for. */
    struct local_job local;
    struct strand strand;

    /* What each call starts afresh. */
    struct channel_ring *counts; /* NULL unless it is being counted. */
    bool offered;
    struct span_end front;
    struct pace pace;
    uint64_t cpu_ns;
    uint64_t guessed_ns; /* In its place, for a loop that was not timed. */
    const void *result;  /* Once the job has succeeded. */

    /* Set when they are needed. */
    uint64_t now;
    uint32_t skipped;                 /* The seat that was left asleep for it, or NO_SEAT. */
    struct thread_state thread_state; /* The program's own. */
    alignas(16) uint8_t args[SLOT_ARGS_SIZE];
    alignas(16) uint8_t accumulator[SLOT_RESULT_SIZE];
};

/* All of these need the client's lock. */

int caller_begin(ws_client *client, const ws_job *job, struct caller **out, struct error *error);

/* For one that is to go by the socket instead. */
void caller_give_up_slot(struct caller *caller);

/* Takes the caller, and delivers its result if it `has_succeeded`. */
void caller_end(struct caller *caller, bool has_succeeded);
