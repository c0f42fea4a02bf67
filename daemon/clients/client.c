#include "daemon/clients/client.h"

#include "daemon/accounts/mappings.h"
#include "daemon/jobs/cancel.h"
#include "daemon/loop/log.h"

/*
 * The daemon stops reading from a client that is owed this many answers, which bounds the memory
 * that they take. Completions don't count, because a client may send many jobs before it reads the
 * completions of earlier ones.
 */
#define MAX_UNANSWERED 64

#define MAX_UNTRUSTED_RETIRED 32

static bool is_paused(const struct client *client)
{
    return client->unflushed + client->loading >= MAX_UNANSWERED;
}

/*
 * The rings must be read before jobs_active, because ring_take() counts a job as active before it
 * removes the job's entry from the ring.
 */
bool client_is_idle(const struct client *client)
{
    return (client->closed || !account_has_backlog(&client->account)) &&
           !atomic_load(&client->account.jobs_active) &&
           (client->closed || (!client->unreported && !wire_unsent(&client->writer)));
}

bool client_has_state(struct client *client)
{
    return !client->closed && client->modules &&
           (atomic_load(&client->account.jobs_done) || atomic_load(&client->account.jobs_active)) &&
           module_set_has_state(client->modules);
}

/*
 * Ends the connection once the account has drained. It must not end sooner, because the client
 * takes the end of the stream to mean that none of its callbacks is running.
 */
static void hang_up(struct mailbox_item *item)
{
    struct client *client = CONTAINER_OF(item, struct client, drained);
    /*
     * close() is not enough, because io_uring or a child being spawned may still hold the socket.
     */
    shutdown(client->source.fd, SHUT_RDWR);
    close(take_fd(&client->source.fd));
    wire_reader_deinit(&client->reader);
    wire_writer_deinit(&client->writer);
    /*
     * If the modules' threads may still use the buffers, those stay mapped for now, so that no
     * other client gets their addresses.
     */
    if (!client->modules || !module_set_may_outlast_jobs(client->modules))
        account_empty(&client->account);
    if (client->modules)
        unloading_start(&client->unloading, &client->clients->unloader, &client->account,
                        client->modules);
    pool_forget_drained(client->clients->pool);
    quota_add(&client->account.quota, RESOURCE_CONNECTIONS, -1);
    quota_add(&client->account.quota, RESOURCE_MODULES, -(int64_t)client->module_count);
    client->greeted = false;
    account_unref(&client->account);
}

static void free_client(struct mailbox_item *item)
{
    struct client *client = CONTAINER_OF(item, struct client, released);
    list_unlink(&client->link);
    client_add_to_totals(client);
    mappings_refund(client->account.channel != NULL);
    account_deinit(&client->account);
    module_set_free(client->modules);
    peer_deinit(&client->peer);
    free(client);
}

/* The next two functions are the account's hooks, which any thread may call. */

static void post_drained(struct account *account)
{
    struct client *client = CONTAINER_OF(account, struct client, account);
    mailbox_post(&client->clients->loop->mailbox, &client->drained);
}

/* This item frees the client, so it is the last one about the client that is posted. */
static void post_released(struct account *account)
{
    struct client *client = CONTAINER_OF(account, struct client, account);
    mailbox_post(&client->clients->loop->mailbox, &client->released);
}

void client_close(struct client *client)
{
    if (client->closed)
        return;
    client->closed = true;
    list_unlink(&client->unsent_link);
    events_watch(client->clients->loop->events, &client->source, 0);
    tracing_release(client->clients->tracing, client->account.identity.id);
    rules_forget_client(client->clients->rules, client_subject(client));
    client->clients->departures++;
    cancel_account(client->clients->pool, &client->account);
}

void client_send(struct client *client, uint64_t id, Wsd__Reply *reply)
{
    if (client->closed)
        return;
    WIRE_SET(reply, id, id);
    const size_t unsent = wire_unsent(&client->writer);
    if (wire_queue(&client->writer, &reply->base) < 0) {
        log_event(LOG_ERR, (struct log_subject){ .client = &client->account.identity },
                  "dropped: out of memory");
        client_close(client);
        return;
    }
    const bool is_answer = reply->body_case != WSD__REPLY__BODY_COMPLETION;
    client->unflushed += is_answer;
    client->after_answer =
        is_answer ? 0 : client->after_answer + wire_unsent(&client->writer) - unsent;
    if (list_is_empty(&client->unsent_link))
        list_append(&client->clients->unsent, &client->unsent_link);
}

void client_send_status(struct client *client, uint64_t id, int status, const struct error *error)
{
    Wsd__Reply reply = WSD__REPLY__INIT;
    char message[ERROR_TEXT_SIZE];
    if (status)
        wire_set_failure(&reply, status, error->text, message);
    client_send(client, id, &reply);
}

void client_send_fds(struct client *client, uint64_t id, Wsd__Reply *reply, const int *fds,
                     unsigned fd_count)
{
    WIRE_SET(reply, fd_count, fd_count);
    client_send(client, id, reply);
    if (!client->closed && wire_flush(&client->writer, client->source.fd, fds, fd_count) < 0)
        client_close(client);
}

static void send_final_reply(struct client *client, uint64_t id, int status,
                             const struct error *error, bool resets_modules)
{
    Wsd__Reply reply = WSD__REPLY__INIT;
    char message[ERROR_TEXT_SIZE];
    wire_set_failure(&reply, status, error->text, message);
    if (resets_modules)
        WIRE_SET(&reply, resets_modules, true);
    client_send(client, id, &reply);
    if (!client->closed)
        wire_flush(&client->writer, client->source.fd, NULL, 0);
}

void client_drop(struct client *client, uint64_t id, int status, const struct error *error)
{
    log_event(LOG_WARNING, (struct log_subject){ .client = &client->account.identity },
              "dropped: %s", error->text);
    send_final_reply(client, id, status, error, client_has_state(client));
    if (!client->closed) {
        client->why_dropped = *error;
        client->account.why_closed = &client->why_dropped;
    }
    client_close(client);
}

void client_announce_shutdown(struct client *client, bool asked_for)
{
    send_final_reply(client, 0, -ESHUTDOWN, &(const struct error){ "it is stopping or restarting" },
                     !asked_for && client_has_state(client));
}

static void answer(struct client *client, const Wsd__Request *request)
{
    CLEANUP(closep) int fd = request->fd_count ? wire_take_fd(&client->reader) : -1;
    for (uint32_t i = 1; i < MIN(request->fd_count, WIRE_MAX_FDS); i++)
        closep(&(int){ wire_take_fd(&client->reader) });
    client->clients->handle(client, request, &fd);
}

static void answer_buffered(struct client *client)
{
    while (!client->closed && !is_paused(client)) {
        Wsd__Request *request;
        struct error error;
        const int r = wire_next_request(&client->reader, &request, &error);
        if (r == -EAGAIN)
            return;
        if (r < 0) {
            client_drop(client, 0, r, &error);
            return;
        }
        answer(client, request);
        wsd__request__free_unpacked(request, NULL);
    }
}

static void flush(struct client *client)
{
    list_unlink(&client->unsent_link);
    const int r = wire_flush(&client->writer, client->source.fd, NULL, 0);
    if (wire_unsent(&client->writer) <= client->after_answer)
        client->unflushed = 0;
    if (r < 0 && r != -EAGAIN)
        client_close(client);
}

/*
 * Answers requests and sends replies as far as it can without blocking, and then sets what the
 * event loop waits for.
 */
static void serve(struct client *client)
{
    bool was_paused;
    do {
        answer_buffered(client);
        was_paused = is_paused(client);
        if (!client->closed)
            flush(client);
    } while (!client->closed && was_paused && !is_paused(client));

    const uint32_t wanted =
        (is_paused(client) ? 0 : POLLIN) | (wire_unsent(&client->writer) ? POLLOUT : 0);
    if (!client->closed && events_watch(client->clients->loop->events, &client->source, wanted) < 0)
        client_close(client);
}

static void on_ready(struct source *source)
{
    struct client *client = CONTAINER_OF(source, struct client, source);
    struct error error;
    const int r = source->wanted & POLLIN ? wire_receive(&client->reader, source->fd, &error) : 0;
    if (r == -ECONNRESET)
        client_close(client);
    else if (r < 0 && r != -EAGAIN)
        client_drop(client, 0, r, &error);
    else
        serve(client);
}

void clients_flush(struct clients *clients)
{
    while (!list_is_empty(&clients->unsent))
        serve(CONTAINER_OF(clients->unsent.next, struct client, unsent_link));
}

void clients_add_to_totals(struct clients *clients)
{
    workers_meter(clients->tracing->workers);
    list_for_each(struct client, client, &clients->all, link)
        client_add_to_totals(client);
    totals_add_seats(clients->totals, clients->pool);
}

void clients_init(struct clients *clients, struct control_loop *loop, struct tracing *tracing,
                  struct reclaim *reclaim)
{
    clients->loop = loop;
    clients->pool = tracing->workers->pool;
    clients->tracing = tracing;
    clients->unloader = (struct unloader){ .background = &loop->background, .reclaim = reclaim };
    list_init(&clients->users);
    list_init(&clients->all);
    list_init(&clients->unsent);
}

static struct client *client_new(struct clients *clients, int fd, const struct peer *peer)
{
    struct client *client = aligned_alloc(alignof(struct client), sizeof *client);
    if (!client)
        return NULL;
    *client = (struct client){
        .clients = clients,
        .peer = *peer,
        .source = { .fd = fd, .ready = on_ready },
        .drained.deliver = hang_up,
        .released.deliver = free_client,
    };
    static const struct account_hooks hooks = { post_drained, post_released };
    account_init(&client->account, &peer->known->user, &hooks);
    client->account.identity = (struct client_identity){ .id = ++clients->last_id,
                                                         .pid = peer->credentials.pid,
                                                         .uid = peer->credentials.uid };
    list_init(&client->unsent_link);
    list_append(&clients->all, &client->link);
    return client;
}

/*
 * Fails if an untrusted user's jobs have crashed too many threads. Any user can crash even an
 * installed module by shrinking a mapped file, and must not be able to force re-executions that
 * way.
 */
static int check_crash_limit(const struct peer *peer, struct error *error)
{
    if (peer->is_trusted || peer->known->user.retired < MAX_UNTRUSTED_RETIRED)
        return 0;
    return fail(error, -EDQUOT,
                "this user's jobs have crashed %d threads, which is the limit until the daemon is "
                "next idle; a mapped file must not shrink",
                MAX_UNTRUSTED_RETIRED);
}

void clients_drop_faulty(struct clients *clients)
{
    list_for_each(struct client, client, &clients->all, link) {
        struct error error;
        if (!client->closed && check_crash_limit(&client->peer, &error) < 0)
            client_drop(client, 0, -EDQUOT, &error);
    }
}

static int check_new_client(const struct client *client, struct error *error)
{
    if (client->peer.credentials.pid == getpid())
        return fail(
            error, -EDEADLK,
            "a callback would wait for the pool that it runs in; use ws_for() or ws_fork()");
    const int r = check_crash_limit(&client->peer, error);
    return r < 0 ? r : quota_check(&client->account.quota, RESOURCE_CONNECTIONS, 1, error);
}

int client_accept(struct clients *clients, int fd)
{
    struct peer peer;
    int r = peer_init(&peer, fd, clients->trusted_group, &clients->users, &clients->limits);
    struct client *client = r == 0 ? client_new(clients, fd, &peer) : NULL;
    if (!client) {
        if (r == 0)
            peer_deinit(&peer);
        close(fd);
        return r < 0 ? r : -ENOMEM;
    }

    /* Refusals are not logged, since there may be any number of them. */
    struct error error;
    const int refusal = check_new_client(client, &error);
    quota_add(&client->account.quota, RESOURCE_CONNECTIONS, 1);
    if (refusal < 0)
        send_final_reply(client, 0, refusal, &error, false);
    else
        r = events_watch(clients->loop->events, &client->source, POLLIN);
    if (refusal < 0 || r < 0)
        client_close(client);
    return r;
}
