#include "libclient/call.h"

#include <inttypes.h>

static_assert(WS_OFFLOAD == JOB_OFFLOAD && WS_FIXED_SPLIT == JOB_FIXED_SPLIT &&
                  WS_MAX_ARGS_SIZE == JOB_MAX_ARGS_SIZE,
              "jobs cross to the daemon as they are");

#define MAX_STRUCT_SIZE 4096

/* One worker ends a job this short sooner than two could with a sleep and a wake-up between. */
#define SHORT_JOB_NS (40 * MICROSECOND)

/* A program built against a later header is welcome, so long as it leaves the new fields zero. */
static int check_struct(const ws_job *job, struct error *error)
{
    if (!job || job->struct_size < sizeof *job || job->struct_size > MAX_STRUCT_SIZE)
        return fail(error, -EINVAL, "the job is NULL, or was not made with WS_JOB()");
    for (size_t i = sizeof *job; i < job->struct_size; i++)
        if (((const char *)job)[i])
            return fail(error, -EINVAL,
                        "the job sets fields that libwsclient " PACKAGE_VERSION
                        " lacks; upgrade the library");
    if (job->args_size && !job->args)
        return fail(error, -EINVAL, "the job has an args_size, but its args are NULL");
    if (job->range_count && !job->ranges)
        return fail(error, -EINVAL, "the job has a range_count, but its ranges are NULL");
    return 0;
}

static int hold_range(ws_client *client, struct order *order, size_t index, const ws_range *range,
                      struct error *error)
{
    struct call *call = order->call;
    const ws_entry *entry = &call->callback->entry;
    struct range_ref *ref = &order->spec.ranges[index];
    *ref = (struct range_ref){ .size = range->size };
    if (range->flags)
        return fail(error, -EINVAL, "range %zu has unknown flags: %#x", index, range->flags);
    if (range->size == 0)
        return job_spec_check_range(&order->spec, entry, index, 0, 0, false, error);

    struct allocation *buffer = heap_hold(&client->heap, range->data);
    if (!buffer)
        return fail(error, -EINVAL,
                    "range %zu is not in a shared buffer: %p has been freed, or is not from this "
                    "client's ws_alloc() or ws_map_file()",
                    index, range->data);
    call->held[call->held_count++] = buffer;
    ref->buffer = buffer->region->id;
    ref->offset = (uint64_t)((char *)range->data - buffer->region->data);
    return job_spec_check_range(&order->spec, entry, index, buffer->block->offset, buffer->size,
                                buffer->region->readonly, error);
}

int call_prepare(ws_client *client, const ws_job *job, struct call *call, struct order *order,
                 struct error *error)
{
    /* Field by field: the arrays are most of both structs, and mostly unused. */
    call->slot = NULL;
    call->ticket = (struct ticket){ 0 };
    call->held_count = 0;
    int r = check_struct(job, error);
    if (r < 0)
        return r;
    call->callback = table_find(&client->callbacks, (uint32_t)job->callback);
    if (!call->callback || call->callback->id != job->callback)
        return fail(error, -EINVAL,
                    "the job's callback, %#" PRIx64 ", is not from this client's ws_resolve()",
                    job->callback);
    call->indices = job->end > job->begin ? (uint64_t)job->end - (uint64_t)job->begin : 0;

    order->call = call;
    order->args = job->args;
    struct job_spec *spec = &order->spec;
    spec->callback = call->callback->daemon_id;
    spec->begin = job->begin;
    spec->end = job->end;
    spec->min_grain = job->min_grain;
    spec->flags = job->flags;
    spec->args_size = job->args_size;
    spec->range_count = job->range_count;

    r = job_spec_check(spec, &call->callback->entry, error);
    for (size_t i = 0; r == 0 && i < spec->range_count; i++)
        r = hold_range(client, order, i, &job->ranges[i], error);
    if (r < 0)
        call_release(client, call);
    else if (spec->args_size <= SLOT_ARGS_SIZE)
        call->slot = ring_take_slot(&client->ring);
    return r;
}

void call_release(ws_client *client, struct call *call)
{
    while (call->held_count)
        heap_let_go(&client->heap, call->held[--call->held_count]);
    if (call->slot)
        ring_return_slot(&client->ring, call->slot);
    call->slot = NULL;
    link_forget(&client->link, &call->ticket);
}

bool call_has_ended(const struct call *call)
{
    return call->slot ? slot_is_done(call->slot) : atomic_load(&call->ticket.reply) != NULL;
}

int call_await(ws_client *client, struct call *call, uint64_t deadline_ns, struct error *error)
{
    return call->slot ? ring_await(&client->ring, call->slot, deadline_ns, error)
                      : link_await(&client->link, &call->ticket, deadline_ns, error);
}

int call_outcome(const struct call *call, uint64_t caller_ns, struct error *error)
{
    const struct slot *slot = call->slot;
    if (!slot) {
        const Wsd__Reply *reply = atomic_load(&call->ticket.reply);
        return reply->status ? fail(error, reply->status, "%s", wire_string(reply->message)) : 0;
    }
    if (slot->status)
        return fail(error, slot->status, "%.*s", ERROR_TEXT_SIZE - 1, slot->error.text);
    forecast_learn(&call->callback->forecast, call->indices, caller_ns + slot->cpu_ns);
    return 0;
}

uint64_t call_spin_ns(const ws_client *client, const struct call *call, uint64_t now)
{
    const uint64_t expected_ns = forecast_ns(&call->callback->forecast.low, call->indices);
    if (!call->slot || !expected_ns || expected_ns > SHORT_JOB_NS || client->workers == 1 ||
        board_is_crowded(client->ring.board, now))
        return 0;
    return MIN(2 * SHORT_JOB_NS, client->ring.board->spin_ns);
}
