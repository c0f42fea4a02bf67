/* Making and ending groups, and what the first member does around a region. */
#pragma once

#include "wsrun/members/lifetime.h"

/*
 * Returns the calling thread's member. A thread that has none becomes the first member of a new
 * group. In a child of fork(), a thread that had a member becomes that too, and keeps its holds.
 */
struct member *member_hold(void);

/*
 * Gives up a hold. After the last, the thread is no member any more. A first member must have
 * joined those that it has started.
 */
void member_release(void);

/*
 * These two bracket an outermost region that has several members. `region` is the address of its
 * code. Only the first member calls them, and it starts other members only between them.
 */
void group_begin_region(struct member_group *group, const void *region);
void group_end_region(struct member_group *group);

/*
 * The first member calls this before it wakes adopted members outside a region. It will not carry
 * them, and need not say when they have finished. `call` stands for the code, as `region` does.
 */
void group_begin_call(struct member_group *group, const void *call);
