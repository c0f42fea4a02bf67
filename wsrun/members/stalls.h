/*
 * The regions that have stalled. A region is known by the address of its code. It runs at home for
 * a while after a stall, so that it does not pay the delay each time. That while doubles if it
 * stalls again soon afterwards. So a region that stalled by chance is soon back on the seats.
 */
#pragma once

#include "wsrun/members/member.h"

/* Returns the region's record if the region should run at home now, and otherwise NULL. */
struct stall *stalls_find(struct member_pool *pool, const void *region);

/*
 * Says that the members of regions whose code is in that range yield whenever they wait, as far as
 * is known. There is one such range in a process.
 */
void stalls_expect_yields(uintptr_t start, uintptr_t end);
bool stalls_are_unlikely(const void *region);

/* These two are for the watchdog. */
void stalls_add(struct member_pool *pool, const void *region, uint64_t now);
void stalls_expire(struct member_pool *pool, uint64_t now);
