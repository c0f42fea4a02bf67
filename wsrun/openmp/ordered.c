#include "wsrun/openmp/ordered.h"

#include <stdarg.h>

#include "wsrun/members/wait_list.h"
#include "wsrun/openmp/teams/entry.h"

/*
 * A nest's iterations are numbered in the order in which one thread would run them. Iterations that
 * one member is sure to run in that order form a *lane*, which has a word for how far it has come.
 */
struct doacross {
    unsigned depth;
    size_t stride; /* The words from one lane to the next. */
    _Atomic uint64_t *lanes;
    uint64_t counts[];
};

struct progress_wait {
    const _Atomic uint64_t *word;
    uint64_t least;
};

static bool has_come(void *argument)
{
    const struct progress_wait *wait = argument;
    return atomic_load(wait->word) >= wait->least;
}

/* Only the member whose turn is next has to be woken, so each turn has a key of its own. */
static uintptr_t key_of_turn(const struct work_share *share, uint64_t turn)
{
    return (uintptr_t)share + (uintptr_t)turn * 2 + 1;
}

static void await_turn(const struct team_member *self)
{
    struct progress_wait wait = { &self->share->turn, self->loop.begin };
    if (!has_come(&wait))
        wait_list_wait(self->own_member, key_of_turn(self->share, wait.least), has_come, &wait);
}

static void pass_turn(struct team_member *self)
{
    if (self->loop.begin == self->loop.end)
        return;
    await_turn(self);
    atomic_store(&self->share->turn, self->loop.begin = self->loop.end);
    wait_list_wake(key_of_turn(self->share, self->loop.end), false);
}

struct chunk ordered_next(struct team_member *self)
{
    pass_turn(self);
    const struct chunk chunk = schedule_next(self);
    self->loop.begin = chunk.begin;
    self->loop.end = chunk.end;
    return chunk;
}

ENTRY void GOMP_ordered_start(void)
{
    const struct team_member *self = task_current()->self;
    if (self->loop.begin != self->loop.end)
        await_turn(self);
}

/* An iteration has at most one `ordered` region, so a chunk of one can pass the turn on at once. */
ENTRY void GOMP_ordered_end(void)
{
    struct team_member *self = current_task->self;
    if (self->loop.end - self->loop.begin == 1)
        pass_turn(self);
}

static uint64_t element(const void *array, unsigned index, bool is_wide)
{
    return is_wide ? ((const uint64_t *)array)[index] : (uint64_t)((const long *)array)[index];
}

void doacross_init(struct team_member *self, unsigned depth, const void *counts, bool is_wide)
{
    struct work_share *share = self->share;
    if (self->size == 1 || !share->loop.count)
        return;
    const uint64_t lanes = share->schedule == SCHEDULE_STATIC    ? self->size
                           : share->schedule == SCHEDULE_DYNAMIC ? share->chunk_count
                                                                 : share->loop.count;
    const size_t stride = lanes <= 1024 ? CACHE_LINE / sizeof(uint64_t) : 1;
    const size_t head = sizeof(struct doacross) / sizeof(uint64_t) + 1 + depth;
    struct doacross *doacross = need_memory(calloc(head + lanes * stride, sizeof(uint64_t)));
    *doacross = (struct doacross){ depth, stride, (_Atomic uint64_t *)doacross + head };
    for (unsigned i = 0; i < depth; i++)
        doacross->counts[i] = element(counts, i, is_wide);
    share->doacross = doacross;
}

static _Atomic uint64_t *lane_of(const struct team_member *self, uint64_t outermost)
{
    const struct work_share *share = self->share;
    const struct doacross *doacross = share->doacross;
    const uint64_t lane = share->schedule == SCHEDULE_STATIC
                              ? schedule_static_owner(share, self->size, outermost)
                          : share->schedule == SCHEDULE_DYNAMIC ? outermost / share->chunk
                                                                : outermost;
    return &doacross->lanes[lane * doacross->stride];
}

static void post(const void *indices, bool is_wide)
{
    const struct team_member *self = current_task->self;
    const struct doacross *doacross = self->share->doacross;
    if (!doacross)
        return;
    uint64_t number = 0;
    for (unsigned i = 0; i < doacross->depth; i++)
        number = number * doacross->counts[i] + element(indices, i, is_wide);
    _Atomic uint64_t *lane = lane_of(self, element(indices, 0, is_wide));
    atomic_store(lane, number + 1);
    wait_list_wake((uintptr_t)lane, false);
}

static void await_post(uint64_t outermost, va_list rest, bool is_wide)
{
    const struct team_member *self = current_task->self;
    const struct doacross *doacross = self->share->doacross;
    if (!doacross || outermost >= doacross->counts[0])
        return;
    uint64_t number = outermost;
    for (unsigned i = 1; i < doacross->depth; i++)
        number = number * doacross->counts[i] +
                 (is_wide ? va_arg(rest, uint64_t) : (uint64_t)va_arg(rest, long));
    struct progress_wait wait = { lane_of(self, outermost), number + 1 };
    if (!has_come(&wait))
        wait_list_wait(self->own_member, (uintptr_t)wait.word, has_come, &wait);
}

ENTRY void GOMP_doacross_post(const long *indices)
{
    post(indices, false);
}

ENTRY void GOMP_doacross_ull_post(const uint64_t *indices)
{
    post(indices, true);
}

ENTRY void GOMP_doacross_wait(long outermost, ...)
{
    va_list rest;
    va_start(rest, outermost);
    await_post((uint64_t)outermost, rest, false);
    va_end(rest);
}

ENTRY void GOMP_doacross_ull_wait(uint64_t outermost, ...)
{
    va_list rest;
    va_start(rest, outermost);
    await_post(outermost, rest, true);
    va_end(rest);
}
