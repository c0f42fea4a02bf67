/* Barriers, at which members run the team's tasks, and the cancellation that ends them early. */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* Waits for the team's members and tasks. Returns whether the region has been cancelled. */
bool barrier_wait(struct team_member *self);

/* Runs the team's tasks until all have completed. No member may be creating more by itself. */
void barrier_await_tasks(struct team_member *self);
