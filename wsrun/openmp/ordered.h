/* Loops whose iterations wait for one another: `ordered` regions, and doacross dependences. */
#pragma once

#include "wsrun/openmp/schedule.h"

/* Does schedule_next() for a loop with `ordered` regions, whose chunks take turns. */
struct chunk ordered_next(struct team_member *self);

/* Sets up the dependences of a nest of loops. `counts` has longs, or else uint64_t if `is_wide`. */
void doacross_init(struct team_member *self, unsigned depth, const void *counts, bool is_wide);
