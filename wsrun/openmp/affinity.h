/* OpenMP's view of where threads run. The pool places members, so there are no places to bind to.
 */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* Prints the member's line for OMP_DISPLAY_AFFINITY, unless it would be the same as last time. */
void affinity_display_if_changed(struct team_member *self);
