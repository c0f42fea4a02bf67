/*
 * The entries for loops and sections. There is one for each schedule, for each type of variable and
 * for each generation of the compiler. All of them come down to enter() and next().
 */
#include "wsrun/openmp/ordered.h"
#include "wsrun/openmp/region.h"
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/work_share.h"

#define MONOTONIC(kind) ((kind) | SCHEDULE_MONOTONIC)

struct loop_request {
    struct iterations loop;
    uint32_t kind;
    uint64_t chunk;
    bool is_ordered;
    uintptr_t *reductions;
    void **memory;
    /* For a doacross loop: the nest's depth, and each loop's count. */
    unsigned depth;
    const void *counts;
    bool is_wide;
};

static void enter(const struct loop_request *request)
{
    struct team_member *self = task_current()->self;
    if (work_share_enter_with(self, request->reductions, request->memory)) {
        const bool is_in_order = request->is_ordered || request->depth;
        schedule_init(self->share, request->loop,
                      is_in_order ? MONOTONIC(request->kind) : request->kind, request->chunk);
        self->share->is_ordered = request->is_ordered && self->size > 1;
        if (request->depth)
            doacross_init(self, request->depth, request->counts, request->is_wide);
        work_share_publish(self);
    }
    work_share_join(self, request->reductions, request->memory);
}

static inline __attribute__((always_inline)) bool next(uint64_t *begin, uint64_t *end)
{
    struct team_member *self = current_task->self;
    const struct work_share *share = self->share;
    const struct chunk chunk = share->is_ordered ? ordered_next(self) : schedule_next(self);
    if (chunk.begin == chunk.end)
        return false;
    *begin = share->loop.start + chunk.begin * share->loop.step;
    *end = iterations_value(&share->loop, chunk.end);
    return true;
}

ENTRY bool GOMP_loop_ull_static_next(uint64_t *begin, uint64_t *end)
{
    return next(begin, end);
}

ENTRY bool GOMP_loop_static_next(long *begin, long *end)
{
    uint64_t wide_begin, wide_end;
    if (!next(&wide_begin, &wide_end))
        return false;
    *begin = (long)wide_begin;
    *end = (long)wide_end;
    return true;
}

#define NEXT_ENTRIES(name)                                                                         \
    ALIAS(GOMP_loop_##name##_next, GOMP_loop_static_next);                                         \
    ALIAS(GOMP_loop_ull_##name##_next, GOMP_loop_ull_static_next)

NEXT_ENTRIES(dynamic);
NEXT_ENTRIES(guided);
NEXT_ENTRIES(runtime);
NEXT_ENTRIES(nonmonotonic_dynamic);
NEXT_ENTRIES(nonmonotonic_guided);
NEXT_ENTRIES(nonmonotonic_runtime);
NEXT_ENTRIES(maybe_nonmonotonic_runtime);
NEXT_ENTRIES(ordered_static);
NEXT_ENTRIES(ordered_dynamic);
NEXT_ENTRIES(ordered_guided);
NEXT_ENTRIES(ordered_runtime);

/* A member leaves a construct when it enters the next, so there is nothing to do here. */
ENTRY void GOMP_loop_end_nowait(void)
{
}
ALIAS(GOMP_sections_end_nowait, GOMP_loop_end_nowait);

/* With no `begin`, the compiler's own code deals out the iterations. */
static bool start_signed(const struct loop_request *request, long *begin, long *end)
{
    enter(request);
    return !begin || GOMP_loop_static_next(begin, end);
}

static bool start_unsigned(const struct loop_request *request, uint64_t *begin, uint64_t *end)
{
    enter(request);
    return !begin || GOMP_loop_ull_static_next(begin, end);
}

static void start_combined(void (*body)(void *), void *data, unsigned asked, struct iterations loop,
                           uint32_t kind, long chunk)
{
    struct team *team = region_prepare(body, data, asked);
    team->combined = work_share_new(team);
    schedule_init(team->combined, loop, kind, (uint64_t)chunk);
    region_start(team);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parts of lists. */

/* An entry for `schedule(runtime)` has no parameter for the chunk size. */
#define WITH_CHUNK(...) __VA_ARGS__
#define WITHOUT_CHUNK(...)

#define REQUEST_WITH(...) (&(const struct loop_request){ __VA_ARGS__ })
#define SIGNED_LOOP       .loop = iterations_signed(start, bound, step)
#define UNSIGNED_LOOP     .loop = iterations_unsigned(is_upwards, start, bound, step)
#define NEST(wide)                                                                                 \
    .loop = iterations_unsigned(true, 0, (uint64_t)counts[0], 1), .depth = depth,                  \
    .counts = counts, .is_wide = wide

#define START_ENTRIES(name, CHUNK, ...)                                                            \
    ENTRY bool GOMP_loop_##name##_start(long start, long bound, long step,                         \
                                        CHUNK(long chunk, ) long *begin, long *end)                \
    {                                                                                              \
        return start_signed(                                                                       \
            REQUEST_WITH(SIGNED_LOOP, CHUNK(.chunk = (uint64_t)chunk, ) __VA_ARGS__), begin, end); \
    }                                                                                              \
    ENTRY bool GOMP_loop_ull_##name##_start(                                                       \
        bool is_upwards, uint64_t start, uint64_t bound, uint64_t step,                            \
        CHUNK(uint64_t chunk, ) uint64_t *begin, uint64_t *end)                                    \
    {                                                                                              \
        return start_unsigned(REQUEST_WITH(UNSIGNED_LOOP, CHUNK(.chunk = chunk, ) __VA_ARGS__),    \
                              begin, end);                                                         \
    }

#define DOACROSS_ENTRIES(name, CHUNK, schedule)                                                    \
    ENTRY bool GOMP_loop_doacross_##name##_start(unsigned depth, const long *counts,               \
                                                 CHUNK(long chunk, ) long *begin, long *end)       \
    {                                                                                              \
        return start_signed(                                                                       \
            REQUEST_WITH(NEST(false), CHUNK(.chunk = (uint64_t)chunk, ).kind = schedule), begin,   \
            end);                                                                                  \
    }                                                                                              \
    ENTRY bool GOMP_loop_ull_doacross_##name##_start(unsigned depth, const uint64_t *counts,       \
                                                     CHUNK(uint64_t chunk, ) uint64_t *begin,      \
                                                     uint64_t *end)                                \
    {                                                                                              \
        return start_unsigned(REQUEST_WITH(NEST(true), CHUNK(.chunk = chunk, ).kind = schedule),   \
                              begin, end);                                                         \
    }

#define COMBINED_ENTRY(name, CHUNK, schedule, ...)                                                 \
    ENTRY void GOMP_parallel_loop_##name(void (*body)(void *), void *data, unsigned asked,         \
                                         long start, long bound, long step CHUNK(, long chunk))    \
    {                                                                                              \
        start_combined(body, data, asked, iterations_signed(start, bound, step), schedule,         \
                       CHUNK(chunk +) 0);                                                          \
        __VA_ARGS__                                                                                \
    }

#define SCHEDULE_ENTRIES(name, CHUNK, schedule)                                                    \
    START_ENTRIES(name, CHUNK, .kind = schedule)                                                   \
    COMBINED_ENTRY(name, CHUNK, schedule, body(data); region_end();)

/* The four schedules of OpenMP 2.5 also have ordered forms, and one that only starts the region. */
#define OLD_SCHEDULE_ENTRIES(name, CHUNK, schedule)                                                \
    SCHEDULE_ENTRIES(name, CHUNK, MONOTONIC(schedule))                                             \
    COMBINED_ENTRY(name##_start, CHUNK, MONOTONIC(schedule), )                                     \
    START_ENTRIES(ordered_##name, CHUNK, .kind = schedule, .is_ordered = true)                     \
    DOACROSS_ENTRIES(name, CHUNK, schedule)

/* These entries take the schedule as an argument, with task reductions and memory. */
#define EXTRAS                                                                                     \
    .kind = (uint32_t)kind, .chunk = (uint64_t)chunk, .reductions = reductions, .memory = memory

#define GENERAL_ENTRIES(name, ordered)                                                             \
    ENTRY bool GOMP_loop_##name(long start, long bound, long step, long kind, long chunk,          \
                                long *begin, long *end, uintptr_t *reductions, void **memory)      \
    {                                                                                              \
        return start_signed(REQUEST_WITH(SIGNED_LOOP, EXTRAS, .is_ordered = ordered), begin, end); \
    }                                                                                              \
    ENTRY bool GOMP_loop_ull_##name(bool is_upwards, uint64_t start, uint64_t bound,               \
                                    uint64_t step, long kind, uint64_t chunk, uint64_t *begin,     \
                                    uint64_t *end, uintptr_t *reductions, void **memory)           \
    {                                                                                              \
        return start_unsigned(REQUEST_WITH(UNSIGNED_LOOP, EXTRAS, .is_ordered = ordered), begin,   \
                              end);                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

OLD_SCHEDULE_ENTRIES(static, WITH_CHUNK, SCHEDULE_STATIC)
OLD_SCHEDULE_ENTRIES(dynamic, WITH_CHUNK, SCHEDULE_DYNAMIC)
OLD_SCHEDULE_ENTRIES(guided, WITH_CHUNK, SCHEDULE_GUIDED)
OLD_SCHEDULE_ENTRIES(runtime, WITHOUT_CHUNK, SCHEDULE_RUNTIME)
SCHEDULE_ENTRIES(nonmonotonic_dynamic, WITH_CHUNK, SCHEDULE_DYNAMIC)
SCHEDULE_ENTRIES(nonmonotonic_guided, WITH_CHUNK, SCHEDULE_GUIDED)
SCHEDULE_ENTRIES(nonmonotonic_runtime, WITHOUT_CHUNK, SCHEDULE_RUNTIME)
SCHEDULE_ENTRIES(maybe_nonmonotonic_runtime, WITHOUT_CHUNK, SCHEDULE_RUNTIME)
GENERAL_ENTRIES(start, false)
GENERAL_ENTRIES(ordered_start, true)

ENTRY bool GOMP_loop_doacross_start(unsigned depth, const long *counts, long kind, long chunk,
                                    long *begin, long *end, uintptr_t *reductions, void **memory)
{
    return start_signed(REQUEST_WITH(NEST(false), EXTRAS), begin, end);
}

ENTRY bool GOMP_loop_ull_doacross_start(unsigned depth, const uint64_t *counts, long kind,
                                        uint64_t chunk, uint64_t *begin, uint64_t *end,
                                        uintptr_t *reductions, void **memory)
{
    return start_unsigned(REQUEST_WITH(NEST(true), EXTRAS), begin, end);
}

/* Sections are a dynamic loop over their numbers, which start at 1. */
static struct iterations sections(unsigned count)
{
    return iterations_unsigned(true, 1, (uint64_t)count + 1, 1);
}

ENTRY unsigned GOMP_sections_next(void)
{
    uint64_t begin, end;
    return next(&begin, &end) ? (unsigned)begin : 0;
}

ENTRY unsigned GOMP_sections2_start(unsigned count, uintptr_t *reductions, void **memory)
{
    enter(REQUEST_WITH(.loop = sections(count), .kind = MONOTONIC(SCHEDULE_DYNAMIC),
                       .reductions = reductions, .memory = memory));
    return GOMP_sections_next();
}

ENTRY unsigned GOMP_sections_start(unsigned count)
{
    return GOMP_sections2_start(count, NULL, NULL);
}

ENTRY void GOMP_parallel_sections_start(void (*body)(void *), void *data, unsigned asked,
                                        unsigned count)
{
    start_combined(body, data, asked, sections(count), MONOTONIC(SCHEDULE_DYNAMIC), 1);
}

ENTRY void GOMP_parallel_sections(void (*body)(void *), void *data, unsigned asked, unsigned count)
{
    GOMP_parallel_sections_start(body, data, asked, count);
    body(data);
    region_end();
}
