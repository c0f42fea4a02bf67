/* What is in force for a client or a user, as `status`, `top` and `set` show it. */
#pragma once

#include "wsctl/output.h"

#define CONTROLS_HEADING "PRIORITY   MAX  STATE  "

/* Gives the columns under that heading, as a string that lasts until the end of the block. */
#define CLIENT_CONTROLS(client) format_controls((char[TEXT_SIZE]){ 0 }, (client))
const char *format_controls(char out[static TEXT_SIZE], const Wsd__ClientStatus *client);

/* Adds the fields for a client's controls to `object`, which it takes. Returns NULL on failure. */
json_t *add_controls_json(json_t *object, const Wsd__ClientStatus *client);

json_t *user_json(const Wsd__UserStatus *user);

/* Whether anything but the defaults applies to the user. */
static inline bool user_has_controls(const Wsd__UserStatus *user)
{
    return user->weight != 1 || user->max_workers || user->has_priority || user->paused;
}

#define USER_HEADING "    UID WEIGHT  " CONTROLS_HEADING "  USER"

/* Gives a line under that heading, as a string that lasts until the end of the block. */
#define USER_LINE(user) format_user_line((char[2 *TEXT_SIZE]){ 0 }, (user))
const char *format_user_line(char out[static 2 * TEXT_SIZE], const Wsd__UserStatus *user);
