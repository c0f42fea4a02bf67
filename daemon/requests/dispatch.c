#include "daemon/requests/dispatch.h"

#include "common/base/text.h"
#include "daemon/accounts/mappings.h"
#include "daemon/clients/controls.h"
#include "daemon/jobs/cancel.h"
#include "daemon/jobs/names.h"
#include "daemon/jobs/ring.h"
#include "daemon/jobs/streams.h"
#include "daemon/lifecycle/reload.h"
#include "daemon/requests/handlers.h"

#define SPILL_PIECE_SIZE (1U << 20)

/* Only a job that has left its ring can be cancelled, and no worker serves a paused client's. */
static struct account *account_to_cancel_in(struct client *client)
{
    if (atomic_load(&client->account.is_paused))
        ring_admit_backlog(client->clients->pool, &client->account);
    return &client->account;
}

static int check_hello(const Wsd__Request *request, struct error *error)
{
    if (request->body_case != WSD__REQUEST__BODY_HELLO)
        return fail(error, -EPROTO, "the first request must be Hello");
    const Wsd__Hello *hello = request->hello;
    if (hello->min_version > WIRE_VERSION || hello->max_version < WIRE_VERSION)
        return fail(error, -EPROTONOSUPPORT,
                    "%.64s speaks protocol %u to %u, and " DAEMON_SOFTWARE
                    " speaks %d; upgrade the older one",
                    hello->software ? hello->software : "the client", hello->min_version,
                    hello->max_version, WIRE_VERSION);
    return 0;
}

static void greet(struct client *client, const Wsd__Request *request)
{
    struct error error;
    const int r = check_hello(request, &error);
    if (r < 0) {
        client_drop(client, request->id, r, &error);
        return;
    }
    const Wsd__Hello *hello = request->hello;
    client->greeted = true;
    client->reattaches = hello->features & WSD__FEATURE__FEATURE_REATTACH;
    client->asked = (struct controls){
        .has_rank = hello->has_priority,
        .rank = (enum rank)MIN(rank_of(MAX(hello->priority, -1)), RANK_COUNT - 1),
        .max_seats = hello->max_workers,
    };
    client->process = process_read(client->account.identity.pid);
    client->process.is_stopped = false; /* That counts only once it has work. */
    struct client_identity *identity = &client->account.identity;
    text_printable(identity->name, sizeof identity->name, wire_string(hello->name));

    /* A client that can't have a ring, for whatever reason, still has the socket. */
    const bool wants_ring =
        hello->features & WSD__FEATURE__FEATURE_RING && hello->ring_layout == LAYOUT_VERSION;
    CLEANUP(closep) int channel = -1;
    if (wants_ring && mappings_charge(0, 1, &error) == 0 &&
        (channel = account_open_channel(&client->account, &error)) < 0)
        mappings_refund(1);
    controls_apply(client);

    const struct pool *pool = &daemon_of(client)->pool;
    Wsd__Welcome welcome = WSD__WELCOME__INIT;
    WIRE_SET(&welcome, version, WIRE_VERSION);
    WIRE_SET(&welcome, features,
             (channel < 0 ? 0 : WSD__FEATURE__FEATURE_RING) |
                 (hello->features & WSD__FEATURE__FEATURE_REATTACH));
    WIRE_SET(&welcome, abilities,
             WSD__ABILITY__ABILITY_BUNDLES | WSD__ABILITY__ABILITY_PARTIAL_FOREACH |
                 WSD__ABILITY__ABILITY_WRITABLE_FILES | WSD__ABILITY__ABILITY_UNLOAD);
    WIRE_SET(&welcome, workers, pool->seat_count);
    WIRE_SET(&welcome, max_jobs, daemon_of(client)->settings.client_limits[RESOURCE_JOBS]);
    welcome.software = DAEMON_SOFTWARE;
    client_send_fds(client, request->id, REPLY(WELCOME, welcome, &welcome),
                    (const int[]){ pool->status_fd, channel }, channel < 0 ? 0 : 2);
}

static int add_buffer(struct client *client, uint64_t id, const Wsd__AddBuffer *request, int fd,
                      struct error *error)
{
    if (fd < 0)
        return fail(error, -EBADF, "AddBuffer needs a descriptor, and an fd_count of 1");
    Wsd__Buffer buffer = WSD__BUFFER__INIT;
    const enum buffer_kind kind = request->readonly     ? BUFFER_READONLY
                                  : request->may_shrink ? BUFFER_WRITABLE
                                                        : BUFFER_SEALED;
    const int r = account_add_buffer(&client->account, fd, request->size, kind, &buffer.id, error);
    if (r < 0)
        return r;
    buffer.has_id = true;
    client_send(client, id, REPLY(BUFFER, buffer, &buffer));
    return 0;
}

/* Sends a reply with no body if `result` is 0. Returns `result`. */
static int acknowledge(struct client *client, uint64_t id, int result)
{
    if (result == 0)
        client_send_status(client, id, 0, NULL);
    return result;
}

static int report_progress(struct client *client, uint64_t id, uint64_t name, struct error *error)
{
    Wsd__Progress progress = WSD__PROGRESS__INIT;
    const int r = names_progress(&client->account, name, &progress.done, error);
    if (r < 0)
        return r;
    progress.has_done = true;
    client_send(client, id, REPLY(PROGRESS, progress, &progress));
    return 0;
}

static int read_spill(struct client *client, uint64_t id, const Wsd__ReadSpill *request,
                      struct error *error)
{
    CLEANUP(freep) uint8_t *piece = malloc(SPILL_PIECE_SIZE);
    Wsd__Spill spill = WSD__SPILL__INIT;
    WIRE_SET(&spill, data, ((ProtobufCBinaryData){ SPILL_PIECE_SIZE, piece }));
    const int r = piece ? names_read_spill(&client->account, request->name, request->offset, piece,
                                           &spill.data.len, error)
                        : fail_memory(error);
    if (r < 0)
        return r;
    client_send(client, id, REPLY(SPILL, spill, &spill));
    return 0;
}

static int restore(struct client *client, const Wsd__Restore *request, struct error *error)
{
    struct error cause; /* Copying the message into this cuts it short if it is too long. */
    error_format(&cause, "%s", wire_string(request->message));
    const struct job_outcome outcome = {
        request->status, cause.text, { request->result.data, request->result.len, 0 }, 0, 0
    };
    return names_restore(&client->account, request->name, &outcome, request->result_size,
                         request->offset, error);
}

static int answer_doorbell(struct client *client, const Wsd__Doorbell *request, struct error *error)
{
    const uint64_t rank = rank_of(request->priority);
    if (!client->account.channel || rank >= RANK_COUNT)
        return fail(error, -EINVAL, "this client has no ring of that priority");
    /* Nobody waits for a reply to a Doorbell, so a failure has to end the connection. */
    if (pool_answer_doorbell(&daemon_of(client)->pool, &client->account.flows[rank],
                             request->has_seat ? request->seat : NO_SEAT) < 0)
        client_drop(client, 0, fail_memory(error), error);
    return 0;
}

/*
 * Cancels the jobs that match. Jobs that the peer may not see are treated as if they did not exist.
 */
static int cancel_jobs(struct client *client, uint64_t id, const Wsd__CancelJobs *request,
                       struct error *error)
{
    if (!request->client && !request->pid)
        return fail(error, -EINVAL, "CancelJobs needs a client or a pid");
    Wsd__Cancelled cancelled = WSD__CANCELLED__INIT;
    list_for_each(struct client, other, &client->clients->all, link) {
        const struct client_identity *identity = &other->account.identity;
        if (peer_may_see(&client->peer, identity->uid) &&
            (!request->client || request->client == identity->id) &&
            (!request->pid || request->pid == (uint32_t)identity->pid))
            cancelled.count += cancel_numbered(account_to_cancel_in(other), request->number);
    }
    cancelled.has_count = true;
    client_send(client, id, REPLY(CANCELLED, cancelled, &cancelled));
    return 0;
}

static int reload_for(const struct client *client, struct error *error)
{
    if (!client->peer.is_operator)
        return fail(error, -EPERM, "only root and the daemon's user may reload it; try sudo");
    return reload(daemon_of(client), error);
}

static int dispatch(struct client *client, const Wsd__Request *request, int *fd,
                    struct error *error)
{
    switch (request->body_case) {
    case WSD__REQUEST__BODY_HELLO:
        return fail(error, -EPROTO, "Hello was sent twice");
    case WSD__REQUEST__BODY_ADD_BUFFER:
        return add_buffer(client, request->id, request->add_buffer, *fd, error);
    case WSD__REQUEST__BODY_REMOVE_BUFFER:
        return acknowledge(
            client, request->id,
            account_remove_buffer(&client->account, request->remove_buffer->id, error));
    case WSD__REQUEST__BODY_LOAD_MODULE:
        return request_load_module(client, request->id, request->load_module, fd, error);
    case WSD__REQUEST__BODY_UNLOAD_MODULE:
        return request_unload_module(client, request->id, request->unload_module, error);
    case WSD__REQUEST__BODY_SUBMIT:
        return acknowledge(client, request->id, request_submit(client, request->submit, error));
    case WSD__REQUEST__BODY_GET_STATUS:
        return request_status(client, request->id, request->get_status, error);
    case WSD__REQUEST__BODY_DOORBELL:
        return answer_doorbell(client, request->doorbell, error);
    case WSD__REQUEST__BODY_CANCEL:
        return acknowledge(
            client, request->id,
            cancel_named(account_to_cancel_in(client), request->cancel->name, error));
    case WSD__REQUEST__BODY_FINISH:
        return acknowledge(client, request->id,
                           streams_finish(&client->account, request->finish->name, error));
    case WSD__REQUEST__BODY_FORGET:
        names_forget(&client->account, request->forget->name);
        return acknowledge(client, request->id, 0);
    case WSD__REQUEST__BODY_GET_PROGRESS:
        return report_progress(client, request->id, request->get_progress->name, error);
    case WSD__REQUEST__BODY_READ_SPILL:
        return read_spill(client, request->id, request->read_spill, error);
    case WSD__REQUEST__BODY_RESTORE:
        return acknowledge(client, request->id, restore(client, request->restore, error));
    case WSD__REQUEST__BODY_CANCEL_JOBS:
        return cancel_jobs(client, request->id, request->cancel_jobs, error);
    case WSD__REQUEST__BODY_RELOAD:
        return acknowledge(client, request->id, reload_for(client, error));
    case WSD__REQUEST__BODY_START_TRACE:
        return acknowledge(client, request->id, request_start_trace(client, error));
    case WSD__REQUEST__BODY_READ_TRACE:
        return request_read_trace(client, request->id, error);
    case WSD__REQUEST__BODY_SET_CONTROLS:
        return request_set_controls(client, request->id, request->set_controls, error);
    case WSD__REQUEST__BODY_GET_METRICS:
        return request_metrics(client, request->id, error);
    default:
        return fail(error, -EOPNOTSUPP, DAEMON_SOFTWARE " does not know this kind of request");
    }
}

void request_handle(struct client *client, const Wsd__Request *request, int *fd)
{
    if (!client->greeted) {
        greet(client, request);
        return;
    }
    struct error error;
    const int r = dispatch(client, request, fd, &error);
    if (r < 0)
        client_send_status(client, request->id, r, &error);
}
