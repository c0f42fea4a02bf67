#include "wsctl/controls.h"

/* A daemon of the first release reports no controls. */
static const char *priority_of_client(const Wsd__ClientStatus *client)
{
    return client->has_priority ? priority_name(client->priority) : NULL;
}

const char *format_controls(char out[static TEXT_SIZE], const Wsd__ClientStatus *client)
{
    snprintf(out, TEXT_SIZE, "%-8s %5s  %-7.16s",
             client->has_priority ? priority_of_client(client) : "-",
             LIMIT_TEXT(client->max_workers), client->state ? PRINTABLE(client->state) : "-");
    return out;
}

json_t *add_controls_json(json_t *object, const Wsd__ClientStatus *client)
{
    json_t *fields = json_pack("{ss? so ss?}", "priority", priority_of_client(client),
                               "max_workers", limit_json(client->max_workers), "state",
                               client->state ? PRINTABLE(client->state) : NULL);
    if (json_object_update_new(object, fields) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* clang-format off */
json_t *user_json(const Wsd__UserStatus *user)
{
    return json_pack("{sI ss sI ss? so sb}",
                     "uid", number(user->uid),
                     "name", USER_NAME(user->uid),
                     "weight", number(user->weight),
                     "priority", user->has_priority ? priority_name(user->priority) : NULL,
                     "max_workers", limit_json(user->max_workers),
                     "paused", user->paused);
}
/* clang-format on */

const char *format_user_line(char out[static 2 * TEXT_SIZE], const Wsd__UserStatus *user)
{
    snprintf(out, 2 * (size_t)TEXT_SIZE, "%7u %6u  %-8s %5s  %-7s  %s", user->uid, user->weight,
             user->has_priority ? priority_name(user->priority) : "-",
             LIMIT_TEXT(user->max_workers), user->paused ? "paused" : "running",
             USER_NAME(user->uid));
    return out;
}
