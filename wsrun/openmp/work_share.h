/*
 * The chain of a region's worksharing constructs. With `nowait`, members may be any number of
 * constructs apart. The first to reach one adds it to the chain, and the last to go on frees it.
 */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* Returns a zeroed construct. */
struct work_share *work_share_new(struct team *team);

/*
 * Moves the member on to its next construct, which is then self->share. If this returns true, the
 * member is the first there. It must then set the construct up, and call work_share_publish().
 */
bool work_share_enter(struct team_member *self);
void work_share_publish(struct team_member *self);

/*
 * Does the same for a construct that may have task reductions, or for which the compiler's code
 * wants memory, whose size is then in *memory. Call work_share_join() last, first member or not.
 */
bool work_share_enter_with(struct team_member *self, const uintptr_t *reductions, void **memory);
void work_share_join(struct team_member *self, uintptr_t *reductions, void **memory);

/* Frees the constructs that are left when every member has finished the region. */
void work_share_free_all(struct team *team);
