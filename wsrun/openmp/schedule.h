/* How a loop's iterations are dealt out to a team. */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* The kind that the compiler passes for `schedule(runtime)`. It passes SCHEDULE_AUTO for that too.
 */
#define SCHEDULE_RUNTIME 0

struct chunk {
    uint64_t begin, end; /* Iterations. It is empty if the member gets no more. */
};

/* Sets up a loop. `kind` is an enum schedule or SCHEDULE_RUNTIME, perhaps with SCHEDULE_MONOTONIC.
 */
void schedule_init(struct work_share *share, struct iterations loop, uint32_t kind, uint64_t chunk);

/* Returns the member that runs an iteration of a static loop. */
uint32_t schedule_static_owner(const struct work_share *share, uint32_t size, uint64_t iteration);

struct chunk schedule_next_slowly(struct team_member *self);

/*
 * A *batch* is a run of a dynamic loop's chunks that a member has claimed at once. Its word has the
 * next chunk's index in the low byte, and the index after the last in the second. The rest counts
 * the member's batches. The member takes from the front, and thieves from the back.
 */
#define BATCH_END_ONE   (UINT64_C(1) << 8)
#define BATCH_COUNT_ONE (UINT64_C(1) << 16)

static inline struct chunk schedule_chunk_at(const struct work_share *share, uint64_t index)
{
    const uint64_t begin = index * share->chunk;
    return (struct chunk){ begin, begin + MIN(share->chunk, share->loop.count - begin) };
}

/* Returns the member's next chunk of its loop. */
static inline struct chunk schedule_next(struct team_member *self)
{
    if (self->loop.has_batch) {
        const uint64_t word = atomic_fetch_add(&self->batch, 1);
        const uint64_t start = atomic_load_explicit(&self->batch_start, memory_order_relaxed);
        if ((uint8_t)word < (uint8_t)(word / BATCH_END_ONE))
            return schedule_chunk_at(self->share, start + (uint8_t)word);
        self->loop.has_batch = false;
    }
    return schedule_next_slowly(self);
}
