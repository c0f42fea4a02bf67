/* GetStatus: the workers, and the other clients that the one asking may see. */
#include "daemon/control/requests.h"

/* Statistics are read one by one, and need no order. */
#define READ(counter) atomic_load_explicit(&(counter), memory_order_relaxed)

static void describe_worker(Wsd__WorkerStatus *out, const struct pool *pool, uint32_t seat)
{
    static char *const state_names[] = {
        [SEAT_BUSY] = "busy",
        [SEAT_SEARCHING] = "searching",
        [SEAT_ASLEEP] = "asleep",
    };
    struct seat_report report;
    scheduler_report(pool->scheduler, seat, &report);
    wsd__worker_status__init(out);
    if (report.cpu >= 0)
        WIRE_SET(out, cpu, (uint32_t)report.cpu);
    out->state = state_names[report.state];
    WIRE_SET(out, steals, report.steals);
    WIRE_SET(out, sleeps, report.sleeps);
    WIRE_SET(out, chunks, READ(pool->seats[seat].chunks));
    WIRE_SET(out, cpu_ns, READ(pool->seats[seat].cpu_ns));
}

static void describe_client(Wsd__ClientStatus *out, struct client *client)
{
    const struct account *account = &client->account;
    const struct channel *channel = account->channel;
    wsd__client_status__init(out);
    WIRE_SET(out, id, client->id);
    WIRE_SET(out, pid, (uint32_t)client->peer.credentials.pid);
    WIRE_SET(out, uid, client->peer.credentials.uid);
    out->name = client->name;
    WIRE_SET(out, ring, channel != NULL);
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        WIRE_SET(out, jobs_active, out->jobs_active + READ(flow->jobs_active));
        WIRE_SET(out, caller_jobs,
                 out->caller_jobs + (channel ? READ(flow->ring->caller_jobs) : 0));
        WIRE_SET(out, caller_cpu_ns,
                 out->caller_cpu_ns + (channel ? READ(flow->ring->caller_cpu_ns) : 0));
    }
    WIRE_SET(out, jobs_done, READ(account->jobs_done));
    WIRE_SET(out, cpu_ns, READ(account->cpu_ns));
    WIRE_SET(out, buffers, account->buffers.count);
    WIRE_SET(out, mapped_bytes, quota_used(&account->quota, RESOURCE_MAPPED_BYTES));
    WIRE_SET(out, modules, client->shelf.count);
}

static bool is_shown(const struct client *other, const struct client *asker)
{
    return other != asker && other->greeted && peer_may_see(&asker->peer, &other->peer);
}

int request_status(struct client *client, uint64_t id, struct error *error)
{
    struct commons *commons = client->commons;
    const uint32_t seats = commons->pool.seat_count;
    size_t room = 1;
    list_for_each(node, &commons->clients)
        room++;

    CLEANUP(freep) Wsd__WorkerStatus *workers = calloc(seats, sizeof *workers);
    CLEANUP(freep) Wsd__WorkerStatus **worker_list = calloc(seats, sizeof(Wsd__WorkerStatus *));
    CLEANUP(freep) Wsd__ClientStatus *clients = calloc(room, sizeof *clients);
    CLEANUP(freep) Wsd__ClientStatus **client_list = calloc(room, sizeof(Wsd__ClientStatus *));
    if (!workers || !worker_list || !clients || !client_list)
        return fail_memory(error);

    Wsd__Status status = WSD__STATUS__INIT;
    WIRE_SET(&status, pid, (uint32_t)getpid());
    WIRE_SET(&status, uptime_ns, now_ns() - commons->started_ns);
    status.software = DAEMON_SOFTWARE;
    status.event_loop = (char *)events_name(commons->events);
    status.workers = worker_list;
    status.clients = client_list;
    for (uint32_t i = 0; i < seats; i++)
        describe_worker(worker_list[status.n_workers++] = &workers[i], &commons->pool, i);
    list_for_each(node, &commons->clients) {
        struct client *other = CONTAINER_OF(node, struct client, link);
        if (!is_shown(other, client))
            continue;
        client_list[status.n_clients] = &clients[status.n_clients];
        describe_client(&clients[status.n_clients++], other);
    }

    Wsd__Reply reply = WSD__REPLY__INIT;
    reply.body_case = WSD__REPLY__BODY_DAEMON_STATUS;
    reply.daemon_status = &status;
    client_send(client, id, &reply);
    return 0;
}
