/* wsctl set, pause and resume. Each then shows what is in force for those that it was about. */
#include <string.h>

#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/controls.h"

/* Returns the user's status, or that of a user who has no clients and no controls. */
static Wsd__UserStatus find_user(const Wsd__Status *status, uint32_t uid)
{
    for (size_t i = 0; i < status->n_users; i++)
        if (status->users[i]->uid == uid)
            return *status->users[i];
    return (Wsd__UserStatus){ .uid = uid };
}

static void print_tables(const Wsd__Status *status, const Wsd__Controlled *meant,
                         const Wsd__UserStatus *user)
{
    if (user && user->has_uid)
        printf(USER_HEADING "\n%s\n%s", USER_LINE(user), meant->n_clients ? "\n" : "");
    else if (user)
        printf("User %s has no clients, and nothing set.\n", USER_NAME(user->uid));
    if (meant->n_clients)
        puts(" CLIENT     PID  " CONTROLS_HEADING "  NAME");
    for (size_t i = 0; i < meant->n_clients; i++) {
        const Wsd__ClientStatus *client = find_client(status, meant->clients[i]);
        if (client->has_id)
            printf("%7" PRIu64 " %7u  %s  %s\n", client->id, client->pid, CLIENT_CONTROLS(client),
                   PRINTABLE(client->name));
    }
}

static int print_as_json(const Wsd__Status *status, const Wsd__Controlled *meant,
                         const Wsd__UserStatus *user, struct error *error)
{
    json_t *root = json_pack("{s[] s[]}", "clients", "users");
    if (user && user->has_uid)
        append_json(&root, "users", user_json(user));
    for (size_t i = 0; i < meant->n_clients; i++) {
        const Wsd__ClientStatus *client = find_client(status, meant->clients[i]);
        if (client->has_id)
            append_json(
                &root, "clients",
                add_controls_json(json_pack("{sI sI ss}", "id", number(client->id), "pid",
                                            number(client->pid), "name", PRINTABLE(client->name)),
                                  client));
    }
    return print_json(root, JSON_INDENT(2), error);
}

static int check_resumed(const Wsd__Status *status, const Wsd__Controlled *meant,
                         struct error *error)
{
    for (size_t i = 0; i < meant->n_clients; i++)
        if (strcmp(wire_string(find_client(status, meant->clients[i])->state), "paused") == 0)
            return fail(error, -EBUSY,
                        "client %" PRIu64 " is still paused, since its whole process or user was "
                        "paused, or an operator paused it",
                        meant->clients[i]);
    return 0;
}

static int change(struct dial *dial, Wsd__SetControls controls, bool json, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *done = NULL;
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    int r = ask(dial, REQUEST(SET_CONTROLS, set_controls, &controls), WSD__REPLY__BODY_CONTROLLED,
                &done, error);
    if (r == 0)
        r = ask_status(dial, false, false, &reply, error);
    if (r != 0)
        return r;
    const Wsd__Status *status = reply->daemon_status;
    const Wsd__UserStatus user = find_user(status, controls.uid);
    if (json)
        r = print_as_json(status, done->controlled, controls.has_uid ? &user : NULL, error);
    else
        print_tables(status, done->controlled, controls.has_uid ? &user : NULL);
    return r == 0 && controls.has_paused && !controls.paused
               ? check_resumed(status, done->controlled, error)
               : r;
}

int command_set(struct dial *dial, const struct options *options, struct error *error)
{
    return change(dial, options->controls, options->json, error);
}

int command_pause(struct dial *dial, const struct options *options, struct error *error)
{
    Wsd__SetControls controls = options->controls;
    WIRE_SET(&controls, paused, true);
    return change(dial, controls, options->json, error);
}

int command_resume(struct dial *dial, const struct options *options, struct error *error)
{
    Wsd__SetControls controls = options->controls;
    WIRE_SET(&controls, paused, false);
    return change(dial, controls, options->json, error);
}
