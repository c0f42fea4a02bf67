#include "libclient/handle/call.h"

#include <string.h>

#include "libclient/borrow/borrowed_host.h"

/*
 * The waiter spins for a job this short. One worker ends such a job sooner than two could, if the
 * waiter had to sleep and be woken to make room for the second.
 */
#define SHORT_JOB_NS (40 * MICROSECOND)

void call_leave_session(struct call *call)
{
    if (!call->session)
        return;
    if (call->slot)
        ring_return_slot(&call->session->ring, call->slot);
    call->slot = NULL;
    connection_forget(&call->session->connection, &call->ticket);
    session_unref(call->session);
    call->session = NULL;
}

void call_give_up_slot(struct outgoing_job *outgoing)
{
    struct call *call = outgoing->call;
    ring_return_slot(&call->session->ring, call->slot);
    call->slot = NULL;
    outgoing->ticket = &call->ticket;
}

void call_release(struct heap *heap, struct call *call)
{
    while (call->held_count) {
        struct allocation *buffer = call->held[--call->held_count];
        buffer->overdue_holders -= call->is_overdue;
        heap_release(heap, buffer);
    }
    /* A child of fork() starts with no users, although its one thread may be inside a call. */
    if (call->module && call->module->users)
        call->module->users--;
    call->module = NULL;
    call_leave_session(call);
}

void call_deliver(struct heap *heap, struct call *call, const void *result)
{
    if (call->copies) /* The copies go first, since the result may lie within one. */
        copies_end(heap, &call->copies, true);
    if (call->result && result)
        memcpy(call->result, result, call->result_size);
    call->result = NULL;
}

void call_destroy(struct heap *heap, struct call *call)
{
    call_release(heap, call);
    if (call->copies)
        copies_end(heap, &call->copies, false);
}

bool call_has_ended(const struct call *call)
{
    return call->slot ? slot_is_done(call->slot) : ticket_is_answered(&call->ticket);
}

int call_await(struct call *call, uint64_t deadline_ns, struct error *error)
{
    BLOCKING_REGION;
    return call->slot ? ring_await(&call->session->ring, call->slot, deadline_ns, error)
                      : connection_await(&call->session->connection, ticket_is_answered,
                                         &call->ticket, deadline_ns, error);
}

/*
 * Fails with the daemon's message, and adds the advice for a crash at a stray address. Such a crash
 * would vanish in WSD_MODE=inline if the address is mapped in this process.
 */
static int fail_as_job_did(int status, const char *message, uint64_t address, struct error *error)
{
    error_format(error, "%.*s", ERROR_TEXT_SIZE - 1, message);
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    if (address && mincore((void *)(address / page * page), 1, &(unsigned char){ 0 }) == 0)
        error_append(error,
                     "; that address is in this program's memory, and the program's pointers "
                     "mean nothing in the pool: pass the data in a range, or use "
                     "ws_resolve_local()");
    else if (address)
        error_append(error, "; debug it with WSD_MODE=inline");
    return status;
}

static int read_completion(const struct call *call, struct outcome *out, struct error *error)
{
    const Wsd__Reply *reply = atomic_load(&call->ticket.reply);
    if (reply->status)
        return fail_as_job_did(
            reply->status, wire_string(reply->message),
            reply->body_case == WSD__REPLY__BODY_COMPLETION ? reply->completion->stray_address : 0,
            error);
    if (reply->body_case != WSD__REPLY__BODY_COMPLETION ||
        reply->completion->result.len != call->result_size)
        return fail(error, -EPROTO, "the daemon's completion does not fit the job");
    *out = (struct outcome){ reply->completion->result.data, reply->completion->cpu_ns };
    return 0;
}

int call_outcome(const struct call *call, uint64_t caller_ns, struct outcome *out,
                 struct error *error)
{
    const struct slot *slot = call->slot;
    if (!slot)
        return read_completion(call, out, error);
    if (slot->status)
        return fail_as_job_did(slot->status, slot->error.text, slot->stray_address, error);
    *out = (struct outcome){ slot->result, slot->cpu_ns };
    if (call->callback)
        forecast_learn(&call->callback->forecast, call->indices, caller_ns + slot->cpu_ns);
    return 0;
}

uint64_t call_spin_ns(const struct call *call, uint64_t now)
{
    const uint64_t expected_ns = call_expected_ns(call, false);
    if (!call->slot || !expected_ns || expected_ns > SHORT_JOB_NS ||
        session_workers(call->session) == 1 ||
        ring_is_crowded(&call->session->ring, call->rank, now))
        return 0;
    return MIN(2 * SHORT_JOB_NS, call->session->ring.pool_status->spin_ns);
}
