/* Starting a team on a region, and waiting for its end. */
#pragma once

#include "wsrun/openmp/teams/team.h"

/*
 * Returns the team for a `parallel` region of the current task, with its size chosen. `asked` is
 * the `num_threads` clause, or 0. The caller may then set the team's `combined`.
 */
struct team *region_prepare(void (*body)(void *), void *data, unsigned asked);

/* Starts the other members, and makes the caller the first. It must then call the body itself. */
void region_start(struct team *team);

/* Waits for the members and tasks of the caller's region, and returns to the task that began it. */
void region_end(void);

/* Begins a region with a new initial team, as `target` and `teams` have. region_end() ends it. */
struct team *region_start_initial(const struct controls *controls);
