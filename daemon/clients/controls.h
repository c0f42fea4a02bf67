/*
 * Puts into force what a client may have: its priority, its limits on seats, its user's weight, and
 * whether it runs at all. These follow from what it has asked for itself, the settings, the rules
 * and the state of its process. All of this is for the control thread.
 */
#pragma once

#include "daemon/clients/client.h"

/* Call these after anything that the controls follow from has changed. */
void controls_apply(struct client *client);
void controls_apply_all(struct clients *clients);

/* Returns what is in force for a user as a whole. */
struct controls controls_of_user(const struct clients *clients, uid_t uid);

/* Returns the limit on a user's seats that the user cannot raise, or 0. */
uint32_t controls_operators_limit(const struct clients *clients, uid_t uid);

/*
 * Schedules a look at the processes of the clients that have work, unless one is pending. The looks
 * go on for as long as the pool is awake, or a stopped client has work left.
 */
void controls_schedule_check(struct clients *clients);
