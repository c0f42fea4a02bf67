/* How a thread is started or adopted as a member other than the first, and how that ends. */
#pragma once

#include "wsrun/members/wait.h"

/*
 * Starts a member's home, with a stack of that size or else the usual one. The member is parked
 * once member_await_start() has returned, and calls main(argument) when it is first woken.
 */
struct member *member_start(struct member_group *group, size_t stack_size, void (*main)(void *),
                            void *argument);
void member_await_start(struct member *member);

/* Wakes a member whose main function will now return, and waits for that. */
void member_join(struct member *member);

/* Makes the calling thread an adopted member of the group, with one hold. It stays at home. */
void member_adopt(struct member_group *group);

/* Has an adopted member work for that group from now on, on the group's carriers. */
void member_follow(struct member *self, struct member_group *group);

/* Ends an adopted member, which is at home. Its thread goes on. */
void member_disown(struct member *self);

/* Makes a running member a fiber, by starting its home's loop, which must at once resume it. */
void member_become_fiber(struct member *self, void (*home_loop)(void *), void *argument);
