/* Making and ending groups and their members, and what the first member does around a region. */
#pragma once

#include "wsrun/members/wait.h"

/* Makes the calling thread the first member of a new group, and returns that member. */
struct member *group_new(void);

/* Ends the calling thread's group, whose other members have been joined. */
void group_free(struct member_group *group);

/*
 * These two bracket an outermost region that has several members. `region` is the address of its
 * code. Only the first member calls them, and it starts other members only between them.
 */
void group_begin_region(struct member_group *group, const void *region);
void group_end_region(struct member_group *group);

/*
 * Starts a member's home, with a stack of that size or else the usual one. The member is parked
 * once member_await_start() has returned, and calls main(argument) when it is first woken.
 */
struct member *member_start(struct member_group *group, size_t stack_size, void (*main)(void *),
                            void *argument);
void member_await_start(struct member *member);

/* Wakes a member whose main function will now return, and waits for that. */
void member_join(struct member *member);
