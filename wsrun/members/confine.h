/*
 * Members at home are plain threads, which the kernel would spread over every CPU. So if the
 * process may use fewer seats than it has CPUs, a long region at home is confined to that many
 * CPUs.
 */
#pragma once

#include "wsrun/members/member.h"

/* This needs the pool's lock. It confines the group's homes, unless they are confined or the limit
 * allows all of their CPUs. */
void confine_homes(struct member_group *group, const struct seat_map *map);

/* Gives back their CPUs to the homes whose affinity the program has not changed meanwhile. */
void confine_lift(struct member_group *group);
