/* Naming a call's callback, buffers and inputs as the present daemon knows them. */
#include "libclient/future.h"
#include "libclient/resolve.h"

static int bind_callback(ws_client *client, struct order *order, struct error *error)
{
    const struct callback *callback = order->call->callback;
    if (!callback)
        return 0;
    const int r = module_register(client, callback->module, error);
    order->spec.callback = callback->daemon_id;
    order->call->may_help = callback->may_help;
    return r;
}

static int bind_ranges(ws_client *client, struct order *order, struct error *error)
{
    struct allocation *const *held = order->call->held;
    for (size_t i = 0; i < order->spec.range_count; i++) {
        if (!order->spec.ranges[i].size)
            continue;
        struct region *region = (*held++)->region;
        const int r = heap_register(&client->heap, region, error);
        if (r < 0)
            return r;
        order->spec.ranges[i].buffer = region->id;
    }
    return 0;
}

int call_bind(ws_client *client, struct order *order, bool wants_slot, struct error *error)
{
    struct call *call = order->call;
    call_leave_session(call);
    call->session = session_ref(client->session);
    order->ticket = &call->ticket;
    if (client->is_inline)
        return 0;

    int r = bind_callback(client, order, error);
    if (r == 0)
        r = bind_ranges(client, order, error);
    for (size_t i = 0; r == 0 && i < order->after_count; i++)
        r = future_register(order->after[i], error);
    if (link_was_lost(r)) {
        link_drain(&call->session->link, NO_DEADLINE);
        return 0;
    }
    if (r == 0 && wants_slot && session_has_open_ring(call->session) &&
        (call->slot = ring_take_slot(&call->session->ring)))
        order->ticket = NULL;
    return r;
}
