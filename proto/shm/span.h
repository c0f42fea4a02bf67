/*
 * Cutting a loop into chunks, the same way in the caller and in the pool.
 *
 * A loop's indices are grouped into units. A unit is the least that a chunk may be, and lets
 * everything else count in 32 bits without overflow. How many units make the next chunk follows
 * from how long the last chunk took. Little is carried over from an earlier job, whose cost may
 * have been far less. A chunk cannot be taken back, and its units may cost far more than the last
 * ones did, so it is also kept to a small part of the loop.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/util.h"
#include "proto/module/job_spec.h"

#define SPAN_MAX_UNITS           (UINT32_C(1) << 30)
#define SPAN_DETERMINISTIC_UNITS 256 /* Users rely on this number, so it can never change. */

#define CHUNK_TARGET_NS (40 * MICROSECOND) /* How long a chunk should take. */
#define CHUNK_LEAST_NS  600                /* How short chunks may get at the end of a loop. */
#define CHUNKS_PER_SEAT 8  /* The fewest chunks that a seat's part of a shared loop is cut into. */
#define CHUNK_GROWTH    16 /* The most that a chunk may grow over the last, as a factor. */

struct span {
    int64_t begin;
    uint64_t length; /* In indices. */
    uint64_t grain;  /* Indices per unit. The last unit may have fewer. */
    uint32_t units;
    uint32_t largest_chunk; /* In units, or 0 for no limit. */
    bool fixed;             /* Each unit is a chunk of its own. */
};

/* Returns the span of the indices [begin, end), in at most `most_units` units. */
static inline struct span span_between(int64_t begin, int64_t end, int64_t min_grain,
                                       uint64_t most_units)
{
    struct span span = { .begin = begin, .grain = 1 };
    if (end <= begin)
        return span;
    span.length = (uint64_t)end - (uint64_t)begin;
    span.units = (uint32_t)span.length;
    /* Avoid the divisions where possible, since they are much of what a short loop costs. */
    if (span.length <= most_units && min_grain <= 1)
        return span;
    span.grain = MAX(divide_up(span.length, most_units), (uint64_t)MAX(min_grain, 1));
    span.units = (uint32_t)divide_up(span.length, span.grain);
    return span;
}

static inline struct span span_of(const struct job_spec *spec, uint32_t workers)
{
    uint64_t most_units = SPAN_MAX_UNITS;
    if (spec->flags & JOB_FIXED_SPLIT)
        most_units = UINT64_C(4) * workers;
    if (spec->flags & JOB_DETERMINISTIC)
        most_units = SPAN_DETERMINISTIC_UNITS;
    struct span span = span_between(spec->begin, spec->end, spec->min_grain, most_units);
    span.fixed = most_units != SPAN_MAX_UNITS;
    return span;
}

/* Returns the first index of `unit`, or the loop's end for the unit after its last. */
static inline int64_t span_index(const struct span *span, uint32_t unit)
{
    const uint64_t offset = unit < span->units ? unit * span->grain : span->length;
    return (int64_t)((uint64_t)span->begin + offset);
}

/* The size and duration of the last chunk that a thread ran. A zeroed pace means none yet. */
struct pace {
    uint32_t units;
    uint64_t ns;
};

static inline struct pace pace_of(uint32_t units, uint64_t ns)
{
    return (struct pace){ units, MAX(ns, 1) };
}

/* Returns the pace of a loop that should take `ns` in all. If that is 0, there is none. */
static inline struct pace span_expected_pace(const struct span *span, uint64_t ns)
{
    return pace_of(ns ? span->units : 0, ns);
}

/* Whether `units` more units at this pace would take over `ns`. With no pace yet, it is true. */
static inline bool pace_exceeds(struct pace pace, uint32_t units, uint64_t ns)
{
    return !pace.units || units * MIN(pace.ns, SECOND) > ns * pace.units;
}

/*
 * Returns the pace with which a loop starts on `seats` seats, given what it is `expected` to do.
 * Growing from one unit would be much of a short loop's cost, so such a loop starts with a
 * sixteenth of a seat's units. That does little harm if the loop proves to be long.
 */
static inline struct pace span_first_pace(struct pace expected, uint32_t seats)
{
    const uint32_t parts = 16 * CHUNK_GROWTH * seats;
    return expected.units >= parts && expected.ns <= seats * CHUNK_TARGET_NS
               ? pace_of(expected.units / parts, expected.ns / parts)
               : (struct pace){ 0 };
}

/*
 * Limits the chunks of a loop that `seats` seats will share, so that no one of them gets most of a
 * slow stretch. A chunk may be larger only if it is short by what the loop is `expected` to do,
 * too.
 */
static inline void span_limit_chunks(struct span *span, struct pace expected, uint32_t seats)
{
    const uint64_t short_units =
        expected.units ? CHUNK_TARGET_NS * expected.units / expected.ns : 0;
    const uint64_t units = MAX(span->units / (CHUNKS_PER_SEAT * seats) + 1, short_units);
    span->largest_chunk = seats > 1 && units < span->units ? (uint32_t)units : 0;
}

/*
 * Returns how many units the next chunk should have. Chunks start at one unit and grow to the
 * target. If the `left` units are shared with other threads, the chunks shrink again towards the
 * end, so that all threads finish together.
 */
static inline uint32_t span_next_chunk(const struct span *span, struct pace pace, uint32_t left,
                                       bool shared)
{
    if (span->fixed || !pace.units)
        return 1;
    const uint64_t target = (uint64_t)((double)CHUNK_TARGET_NS * pace.units / (double)pace.ns);
    const uint64_t least = target / (CHUNK_TARGET_NS / CHUNK_LEAST_NS);
    uint64_t units = MIN(target, (uint64_t)CHUNK_GROWTH * pace.units);
    if (shared)
        units = MIN(units, MAX(least, left / 3));
    if (span->largest_chunk)
        units = MIN(units, span->largest_chunk);
    return (uint32_t)MAX(1, MIN(units, left));
}

/*
 * The two ends of a loop that a caller and the pool share. The caller takes units from the front,
 * and one worker at a time takes them from the back. Each side counts what it has asked for in its
 * own half of a shared word, and these values are the halves' shifts. A claim is a single addition,
 * so neither side can make the other wait or retry.
 */
enum span_side {
    SPAN_FRONT = 0,
    SPAN_BACK = 32,
};

/* One side's private record of its claims. */
struct span_end {
    uint32_t taken; /* The units that this side has got, whatever the shared word says. */
    uint32_t left;  /* The units that neither side had claimed, when last seen. */
};

/* Claims up to `wanted` units and returns how many. Relaxed: a claim publishes nothing. */
static inline uint32_t span_claim(const struct span *span, _Atomic uint64_t *claims,
                                  enum span_side side, struct span_end *end, uint32_t wanted)
{
    const uint64_t before =
        atomic_fetch_add_explicit(claims, (uint64_t)wanted << side, memory_order_relaxed);
    const uint32_t theirs = (uint32_t)(before >> (SPAN_BACK - side));
    const uint32_t not_mine = span->units - end->taken;
    const uint32_t unclaimed = not_mine - MIN(theirs, not_mine);
    const uint32_t units = MIN(wanted, unclaimed);
    end->taken += units;
    end->left = unclaimed - units;
    return units;
}
