#include "wsrun/members/stalls.h"

#define FIRST_PERIOD_NS (2 * SECOND)
#define MOST_PERIOD_NS  (256 * SECOND)

static _Atomic uintptr_t yielding_start, yielding_end;

void stalls_expect_yields(uintptr_t start, uintptr_t end)
{
    atomic_store(&yielding_start, start);
    atomic_store(&yielding_end, end);
}

bool stalls_are_unlikely(const void *region)
{
    return (uintptr_t)region >= atomic_load(&yielding_start) &&
           (uintptr_t)region < atomic_load(&yielding_end);
}

/* Returns the region's record, or else the first unused one, or else NULL. */
static struct stall *look_up(struct member_pool *pool, const void *region)
{
    for (struct stall *stall = pool->stalls; stall < pool->stalls + MAX_STALLS; stall++) {
        const void *known = atomic_load(&stall->region);
        if (known == region || !known)
            return stall;
    }
    return NULL;
}

struct stall *stalls_find(struct member_pool *pool, const void *region)
{
    struct stall *stall = atomic_load(&pool->stall_count) ? look_up(pool, region) : NULL;
    return stall && atomic_load(&stall->is_in_force) ? stall : NULL;
}

static struct stall *first_to_end(struct member_pool *pool)
{
    struct stall *first = pool->stalls;
    for (struct stall *stall = first; stall < pool->stalls + MAX_STALLS; stall++)
        if (stall->end_ns < first->end_ns)
            first = stall;
    return first;
}

void stalls_add(struct member_pool *pool, const void *region, uint64_t now)
{
    struct stall *stall = look_up(pool, region);
    if (!stall)
        stall = first_to_end(pool);
    const bool is_known = atomic_exchange(&stall->region, region) == region;
    const bool is_repeat = is_known && now < stall->end_ns + MOST_PERIOD_NS;
    stall->period_ns = is_repeat ? MIN(2 * stall->period_ns, MOST_PERIOD_NS) : FIRST_PERIOD_NS;
    stall->end_ns = now + stall->period_ns;
    stall->is_long &= is_known;
    if (!atomic_exchange(&stall->is_in_force, true))
        atomic_fetch_add(&pool->stall_count, 1);
}

void stalls_expire(struct member_pool *pool, uint64_t now)
{
    for (size_t i = 0; i < MAX_STALLS && atomic_load(&pool->stall_count); i++) {
        struct stall *stall = &pool->stalls[i];
        if (now >= stall->end_ns && atomic_load(&stall->is_in_force)) {
            atomic_store(&stall->is_in_force, false);
            atomic_fetch_sub(&pool->stall_count, 1);
        }
    }
}
