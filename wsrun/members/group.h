/* Making and ending groups and their members, and what the first member does around a region. */
#pragma once

#include "wsrun/members/wait.h"

/*
 * Returns the calling thread's member. A thread that has none becomes the first member of a new
 * group. In a child of fork(), a thread that had a member becomes that too, and keeps its holds.
 */
struct member *member_hold(void);

/* Makes the calling thread an adopted member of the group, with one hold. It stays at home. */
void member_adopt(struct member_group *group);

/*
 * Gives up a hold. After the last, the thread is no member any more. A first member must have
 * joined those that it has started.
 */
void member_release(void);

/* Has an adopted member work for that group from now on, on the group's carriers. */
void member_follow(struct member *self, struct member_group *group);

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

/*
 * Starts a member's home, with a stack of that size or else the usual one. The member is parked
 * once member_await_start() has returned, and calls main(argument) when it is first woken.
 */
struct member *member_start(struct member_group *group, size_t stack_size, void (*main)(void *),
                            void *argument);
void member_await_start(struct member *member);

/* Wakes a member whose main function will now return, and waits for that. */
void member_join(struct member *member);
