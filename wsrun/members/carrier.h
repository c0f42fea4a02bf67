/* Switching between a carrier and a member, and what a home does meanwhile. */
#pragma once

#include "wsrun/members/member.h"

/* Records the calling thread in its carrier. */
void carrier_init(struct carrier *carrier);

/* Runs a member until it leaves, sends it on to where it has to go, and returns why it left. */
enum departure carrier_run(struct carrier *carrier, struct member *member);

/* Gives up the member's carrier, and returns when one has taken the member up again. */
void carrier_leave(struct member *self, enum departure departure);

/* Sends on the member that has switched to this one, if any. A new member must call this first. */
void carrier_arrive(struct member *self);

/* Records that the member is running on that carrier. */
void carrier_take_up(struct carrier *carrier, struct member *member);

/*
 * Sleeps until a member is called to the home, and returns it; or NULL if the home must end. Given
 * a group, it also returns that group's ready members.
 */
struct member *home_await(struct carrier *home, struct member_group *group);

/* Runs the members that are called to the home, until one of them or the home ends. */
void home_serve(struct carrier *home);

/* The main function of the first member's home, which carries the other members too. */
_Noreturn void first_home_main(void *group);
