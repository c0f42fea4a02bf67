/*
 * Where a member goes when it can run: to its home, or to its group's queue, from which the first
 * home and the borrowed seats take. A home may call these while its member runs elsewhere, so they
 * use no thread-local storage, and so neither errno nor malloc().
 */
#pragma once

#include "wsrun/members/member.h"

/* Has a home run a member that is ready (C1 and C2). */
void home_call(struct carrier *home, struct member *member);

/* Wakes a home that may have something new to do (C2). */
void home_wake(struct carrier *home);

/* Passes on a member that is ready. If that queues it, a seat should be offered the group. */
void ready_add(struct member *member);

/* Does the same for fibers, other than the first member, that are linked by `next_woken`. */
void ready_add_all(struct member_group *group, struct member *members);

/* Whether any member is ready. Unlike group_has_ready(), it is ordered with ready_add() (C3). */
bool ready_has_any(struct member_group *group);

/* Takes the member that has been ready longest, or `preferred` if that is ready; or gives NULL. */
struct member *ready_take(struct member_group *group, const struct member *preferred);

/* Sends the ready members home, and all that become ready until `is_at_home` is cleared. */
void ready_send_home(struct member_group *group);
