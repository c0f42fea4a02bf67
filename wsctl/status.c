/* wsctl status and wsctl reload: the daemon as a whole. */
#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/controls.h"

static void print_worker(size_t index, const Wsd__WorkerStatus *worker)
{
    char cpu[16] = "-";
    if (worker->has_cpu)
        snprintf(cpu, sizeof cpu, "%u", worker->cpu);
    printf("%6zu %4s  %-9s %12" PRIu64 " %10" PRIu64 " %10" PRIu64 " %9.3fs\n", index, cpu,
           PRINTABLE(worker->state), worker->chunks, worker->steals, worker->sleeps,
           seconds(worker->cpu_ns));
}

static void print_client(const Wsd__ClientStatus *client)
{
    printf("%7u %6u  %-6s %7" PRIu64 " %10" PRIu64 " %9.3fs %11" PRIu64 " %10.3fs %7" PRIu64
           "  %s  %s\n",
           client->pid, client->uid, client->ring ? "ring" : "socket", client->jobs_active,
           client->jobs_done, seconds(client->cpu_ns), client->caller_jobs,
           seconds(client->caller_cpu_ns), client->id, CLIENT_CONTROLS(client),
           PRINTABLE(client->name));
}

static void print_tables(const Wsd__Status *status)
{
    printf("%s, pid %u, up %.0f s, on %s\n", PRINTABLE(status->software), status->pid,
           seconds(status->uptime_ns), PRINTABLE(status->event_loop));
    if (status->unpinned)
        printf("Workers are not pinned: %s.\n", PRINTABLE(status->unpinned));
    puts("\nWORKER  CPU  STATE           CHUNKS     STEALS     SLEEPS       TIME");
    for (size_t i = 0; i < status->n_workers; i++)
        print_worker(i, status->workers[i]);

    puts(status->n_clients ? "\n    PID    UID  VIA     ACTIVE  POOL-JOBS  POOL-TIME CALLER-JOBS "
                             "CALLER-TIME  CLIENT  " CONTROLS_HEADING "  NAME"
                           : "\nNo clients.");
    for (size_t i = 0; i < status->n_clients; i++)
        print_client(status->clients[i]);

    for (size_t i = 0, shown = 0; i < status->n_users; i++)
        if (user_has_controls(status->users[i]))
            printf("%s%s\n", shown++ ? "" : "\n" USER_HEADING "\n", USER_LINE(status->users[i]));
}

/* clang-format off */
static json_t *worker_json(const Wsd__WorkerStatus *worker)
{
    return json_pack("{so ss sI sI sI sI ss? ss?}",
                     "cpu", worker->has_cpu ? json_integer(worker->cpu) : json_null(),
                     "state", PRINTABLE(worker->state),
                     "chunks", number(worker->chunks),
                     "steals", number(worker->steals),
                     "sleeps", number(worker->sleeps),
                     "cpu_ns", number(worker->cpu_ns),
                     "job", worker->has_job ? JOB_ID(worker->client, worker->job) : NULL,
                     "callback", worker->callback ? PRINTABLE(worker->callback) : NULL);
}

static json_t *client_json(const Wsd__ClientStatus *client)
{
    return json_pack("{sI sI sI ss ss sI sI sI sI sI sI sI sI sI}",
                     "id", number(client->id),
                     "pid", number(client->pid),
                     "uid", number(client->uid),
                     "name", PRINTABLE(client->name),
                     "transport", client->ring ? "ring" : "socket",
                     "jobs_active", number(client->jobs_active),
                     "jobs_done", number(client->jobs_done),
                     "cpu_ns", number(client->cpu_ns),
                     "caller_jobs", number(client->caller_jobs),
                     "caller_cpu_ns", number(client->caller_cpu_ns),
                     "buffers", number(client->buffers),
                     "mapped_bytes", number(client->mapped_bytes),
                     "modules", number(client->modules),
                     "loans", number(client->loans));
}

static json_t *daemon_json(const Wsd__Status *status)
{
    return json_pack("{sI ss ss sI ss? s[] s[] s[]}",
                     "pid", number(status->pid),
                     "software", PRINTABLE(status->software),
                     "event_loop", PRINTABLE(status->event_loop),
                     "uptime_ns", number(status->uptime_ns),
                     "unpinned", status->unpinned ? PRINTABLE(status->unpinned) : NULL,
                     "workers",
                     "clients",
                     "users");
}
/* clang-format on */

int command_status(struct dial *dial, const struct options *options, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r = ask_status(dial, false, false, &reply, error);
    if (r < 0)
        return r;
    const Wsd__Status *status = reply->daemon_status;
    if (!options->json) {
        print_tables(status);
        return 0;
    }
    json_t *root = daemon_json(status);
    for (size_t i = 0; i < status->n_workers; i++)
        append_json(&root, "workers", worker_json(status->workers[i]));
    for (size_t i = 0; i < status->n_clients; i++)
        append_json(&root, "clients",
                    add_controls_json(client_json(status->clients[i]), status->clients[i]));
    for (size_t i = 0; i < status->n_users; i++)
        append_json(&root, "users", user_json(status->users[i]));
    return print_json(root, JSON_INDENT(2), error);
}

int command_reload(struct dial *dial, const struct options *options, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *done = NULL;
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    int r = ask(dial, REQUEST(RELOAD, reload, &(Wsd__Reload)WSD__RELOAD__INIT),
                WSD__REPLY__BODY__NOT_SET, &done, error);
    if (r == 0)
        r = ask_status(dial, false, false, &reply, error);
    if (r != 0)
        return r;
    const size_t workers = reply->daemon_status->n_workers;
    if (options->json)
        return print_json(json_pack("{sI}", "workers", number(workers)), 0, error);
    printf("Reloaded. Workers: %zu.\n", workers);
    return 0;
}
