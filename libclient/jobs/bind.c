#include "libclient/jobs/bind.h"

#include "libclient/handle/future.h"
#include "libclient/handle/resolve.h"

static bool is_all_known(const struct outgoing_job *outgoing)
{
    const struct call *call = outgoing->call;
    if (call->callback && !module_is_registered(call->callback->module, call->session))
        return false;
    for (uint32_t i = 0; i < call->held_count; i++)
        if (!call->held[i]->region->id)
            return false;
    for (size_t i = 0; i < outgoing->after_count; i++)
        if (outgoing->after[i]->known_to != call->session->serial)
            return false;
    return true;
}

static int register_all(ws_client *client, const struct outgoing_job *outgoing, struct error *error)
{
    const struct call *call = outgoing->call;
    const struct registration registration = { client, call->session, call->limit_ns };
    int r = registration_begin(&registration, error);
    if (r < 0)
        return r;
    if (client->session != call->session || connection_has_ended(&call->session->connection))
        r = -ESHUTDOWN;
    if (r == 0 && call->callback)
        r = module_register(&registration, call->callback->module, error);
    for (uint32_t i = 0; r == 0 && i < call->held_count; i++)
        r = region_register(&registration, call->held[i]->region, error);
    for (size_t i = 0; r == 0 && i < outgoing->after_count; i++)
        r = future_register(&registration, outgoing->after[i], error);
    registration_end(&registration);
    return r;
}

/* Waits for the call's connection to end, since only then is sending the call sure to fail. */
static int await_end(ws_client *client, const struct call *call, struct error *error)
{
    pthread_mutex_unlock(&client->lock);
    const int r = connection_await_end(&call->session->connection, call->limit_ns, error);
    pthread_mutex_lock(&client->lock);
    return r;
}

static void take_ids(struct outgoing_job *outgoing)
{
    struct call *call = outgoing->call;
    if (call->callback) {
        outgoing->spec.callback = call->callback->daemon_id;
        call->may_help = call->callback->may_help;
    }
    struct allocation *const *held = call->held;
    for (size_t i = 0; i < outgoing->spec.range_count; i++)
        if (outgoing->spec.ranges[i].size)
            outgoing->spec.ranges[i].buffer = (*held++)->region->id;
    if (!session_is_able(call->session, WSD__ABILITY__ABILITY_PARTIAL_FOREACH))
        outgoing->spec.flags &= ~(uint64_t)JOB_MAY_SUSPEND;
}

/* Fails with -ESTALE for the first job with a callback after a daemon has reset the modules. */
static int check_state(ws_client *client, const struct call *call, struct error *error)
{
    if (!call->callback || !client->has_lost_state)
        return 0;
    client->has_lost_state = false;
    return fail(
        error, -ESTALE,
        "the globals of this client's modules in the pool are gone, since the daemon had to "
        "start afresh after a fault; set them up again, and repeat the job");
}

int call_bind(ws_client *client, struct outgoing_job *outgoing, bool wants_slot,
              struct error *error)
{
    struct call *call = outgoing->call;
    call_leave_session(call);
    call->session = session_ref(client->session);
    outgoing->ticket = &call->ticket;
    if (client->is_inline)
        return 0;
    if (outgoing->spec.stream && outgoing->stream_session != call->session->serial)
        return fail(error, -ECONNRESET, "the daemon went away in the middle of the foreach");

    int r = check_state(client, call, error);
    if (r == 0 && !is_all_known(outgoing))
        r = register_all(client, outgoing, error);
    if (r < 0)
        return connection_was_lost(r) ? await_end(client, call, error) : r;
    take_ids(outgoing);
    if (wants_slot && session_has_open_ring(call->session) &&
        (call->slot = ring_take_slot(&call->session->ring)))
        outgoing->ticket = NULL;
    return 0;
}

int calls_rebind(ws_client *client, struct outgoing_job *outgoing, size_t count, bool only_tickets,
                 struct error *error)
{
    for (uint64_t serial = 0; serial != client->session->serial;) {
        serial = client->session->serial;
        for (size_t i = 0; i < count; i++) {
            const bool is_behind = (outgoing[i].ticket || !only_tickets) && !outgoing[i].is_held &&
                                   outgoing[i].call->session != client->session;
            const int r = is_behind ? call_bind(client, &outgoing[i], false, error) : 0;
            if (r < 0)
                return r;
        }
    }
    return 0;
}
