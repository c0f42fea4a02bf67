#include "wsctl/status.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "proto/text.h"
#include "proto/util.h"

#define TEXT_SIZE 256

/* Lasts until the end of the enclosing block. */
#define PRINTABLE(field) text_printable((char[TEXT_SIZE]){ 0 }, TEXT_SIZE, wire_string(field))

static double seconds(uint64_t ns)
{
    return (double)ns / (double)SECOND;
}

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
    printf("%7u %6u  %-6s %7" PRIu64 " %10" PRIu64 " %9.3fs %11" PRIu64 " %10.3fs  %s\n",
           client->pid, client->uid, client->ring ? "ring" : "socket", client->jobs_active,
           client->jobs_done, seconds(client->cpu_ns), client->caller_jobs,
           seconds(client->caller_cpu_ns), PRINTABLE(client->name));
}

void status_print_tables(const Wsd__Status *status)
{
    printf("%s, pid %u, up %.0f s, on %s\n\n", PRINTABLE(status->software), status->pid,
           seconds(status->uptime_ns), PRINTABLE(status->event_loop));
    puts("WORKER  CPU  STATE           CHUNKS     STEALS     SLEEPS       TIME");
    for (size_t i = 0; i < status->n_workers; i++)
        print_worker(i, status->workers[i]);

    puts(status->n_clients ? "\n    PID    UID  VIA     ACTIVE  POOL-JOBS  POOL-TIME CALLER-JOBS "
                             "CALLER-TIME  NAME"
                           : "\nNo clients.");
    for (size_t i = 0; i < status->n_clients; i++)
        print_client(status->clients[i]);
}

/* A client can report any number as its own, and jansson's integers are signed. */
static json_int_t number(uint64_t value)
{
    return (json_int_t)MIN(value, INT64_MAX);
}

/* clang-format off */
static json_t *worker_json(const Wsd__WorkerStatus *worker)
{
    return json_pack("{so ss sI sI sI sI}",
                     "cpu", worker->has_cpu ? json_integer(worker->cpu) : json_null(),
                     "state", PRINTABLE(worker->state),
                     "chunks", number(worker->chunks),
                     "steals", number(worker->steals),
                     "sleeps", number(worker->sleeps),
                     "cpu_ns", number(worker->cpu_ns));
}

static json_t *client_json(const Wsd__ClientStatus *client)
{
    return json_pack("{sI sI sI ss ss sI sI sI sI sI sI sI sI}",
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
                     "modules", number(client->modules));
}

static json_t *daemon_json(const Wsd__Status *status)
{
    return json_pack("{sI ss ss sI s[] s[]}",
                     "pid", number(status->pid),
                     "software", PRINTABLE(status->software),
                     "event_loop", PRINTABLE(status->event_loop),
                     "uptime_ns", number(status->uptime_ns),
                     "workers",
                     "clients");
}
/* clang-format on */

int status_print_json(const Wsd__Status *status)
{
    json_auto_t *root = daemon_json(status);
    int r = root ? 0 : -1;
    for (size_t i = 0; r == 0 && i < status->n_workers; i++)
        r = json_array_append_new(json_object_get(root, "workers"),
                                  worker_json(status->workers[i]));
    for (size_t i = 0; r == 0 && i < status->n_clients; i++)
        r = json_array_append_new(json_object_get(root, "clients"),
                                  client_json(status->clients[i]));
    if (r == 0)
        r = json_dumpf(root, stdout, JSON_INDENT(2));
    putchar('\n');
    return r;
}
