/*
 * A group's use of the daemon's pool. The program's own thread stands in for the worker on its CPU,
 * as any caller does. For more, the group *offers* itself to the borrower's workers. A worker that
 * takes the offer carries members, or else *reserves* its seat: it sleeps, so that the group's
 * homes can run in its place, and the daemon's shares apply to them too.
 */
#pragma once

#include "wsrun/members/member.h"

/* Prepares a new group, once the pool has been started. */
void seats_init_group(struct member_group *group);

/* Works out how the process should share the pool now, and records that in the pool. */
enum sharing seats_update_sharing(struct member_pool *pool, const struct seat_map *map,
                                  uint64_t now);

/*
 * Sees to it that a worker will come to the group, if the group has a use for one. Outside a region
 * the program's thread carries nobody, so ready members that can have no seat are sent home.
 */
void seats_offer(struct member_group *group);

/* Whether the group could get another seat for a member that is ready. */
bool seats_have_room(const struct member_group *group);

/* Whether a seat's worker may go on carrying the group's members. */
bool seats_may_stay(struct member_group *group, struct borrower_thread *seat, uint64_t now);

/*
 * Has a member that runs on a home wait while it is other clients' turn. The wait is bounded unless
 * the client is paused.
 */
void seats_await_turn(struct member_group *group);

/* Counts the first member as one of the loans' callers, or stops that. */
void seats_count_caller(struct member_group *group, bool is_working);

/* Returns about how many threads the process could have running all at once. */
uint32_t seats_count_fair(const struct member_pool *pool, const struct seat_map *map);
