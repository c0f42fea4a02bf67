#include "libclient/handle/registration.h"

/*
 * Takes the registration lock. Its holder may be waiting for a stopped daemon with no time limit,
 * so past its own limit this thread gives up if the daemon does not answer.
 */
static int await_turn(const struct registration *registration, struct error *error)
{
    int r = 0;
    for (uint64_t deadline = registration->limit_ns; r == 0;
         deadline = now_ns() + CONNECTION_CHECK_NS) {
        if (mutex_lock_until(&registration->client->registration_lock, deadline))
            return 0;
        r = connection_check_answers(&registration->session->connection, error);
    }
    return r;
}

int registration_begin(const struct registration *registration, struct error *error)
{
    pthread_mutex_unlock(&registration->client->lock);
    const int r = await_turn(registration, error);
    pthread_mutex_lock(&registration->client->lock);
    return r;
}

void registration_end(const struct registration *registration)
{
    pthread_mutex_unlock(&registration->client->registration_lock);
}

int registration_call(const struct registration *registration, Wsd__Request *request, int fd,
                      Wsd__Reply__BodyCase expected, Wsd__Reply **out, struct error *error)
{
    ws_client *client = registration->client;
    pthread_mutex_unlock(&client->lock);
    const int r = connection_call(&registration->session->connection, request, fd, expected, out,
                                  registration->limit_ns, error);
    pthread_mutex_lock(&client->lock);
    return r == 0 && client->session != registration->session
               ? fail(error, -ESHUTDOWN, "the daemon went away")
               : r;
}

int region_register(const struct registration *registration, struct region *region,
                    struct error *error)
{
    if (region->id)
        return 0;
    CLEANUP(closep) int opened = -1;
    const int fd = backing_open(&region->backing, region->readonly, &opened, error);
    if (fd < 0)
        return fd;
    Wsd__AddBuffer add = WSD__ADD_BUFFER__INIT;
    WIRE_SET(&add, size, region->size);
    WIRE_SET(&add, readonly, region->readonly);
    if (region->is_users_file && !region->readonly)
        WIRE_SET(&add, may_shrink, true);
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    int r = registration_call(registration, REQUEST(ADD_BUFFER, add_buffer, &add), fd,
                              WSD__REPLY__BODY_BUFFER, &reply, error);
    if (r == -EINVAL && add.may_shrink &&
        !session_is_able(registration->session, WSD__ABILITY__ABILITY_WRITABLE_FILES))
        r = fail(error, -EOPNOTSUPP,
                 "this daemon writes only to a memfd that has F_SEAL_SHRINK; upgrade it");
    if (r == 0)
        region->id = reply->buffer->id;
    region->is_refused = r < 0 && !connection_was_lost(r);
    return r;
}
