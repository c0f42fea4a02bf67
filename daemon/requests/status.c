/* The GetStatus request. It reports the workers, and the other clients that the asker may see. */
#include "daemon/clients/controls.h"
#include "daemon/jobs/deferral.h"
#include "daemon/requests/handlers.h"

/* These limits keep a reply within the largest message, and the control thread's pause short. */
#define MAX_JOBS           10000
#define MAX_MODULES        10000
#define MAX_CALLBACK_NAMES 50000

/* Statistics are read one by one and need no ordering, so the loads are relaxed. */
#define READ(counter) atomic_load_explicit(&(counter), memory_order_relaxed)

/* A reply, with all that it points to. */
struct report {
    const struct client *asker;
    Wsd__Status status;
    Wsd__WorkerStatus *workers;
    Wsd__ClientStatus *clients;
    Wsd__UserStatus *users;
    Wsd__JobStatus *jobs;
    Wsd__ModuleStatus *modules;
    char **names;
    size_t name_count;
};

static void describe_worker(Wsd__WorkerStatus *out, const struct pool *pool, uint32_t seat)
{
    static char *const state_names[] = {
        [SEAT_BUSY] = "busy",
        [SEAT_SEARCHING] = "searching",
        [SEAT_ASLEEP] = "asleep",
    };
    struct seat_report report;
    scheduler_report(pool->scheduler, seat, &report);
    if (report.cpu >= 0)
        WIRE_SET(out, cpu, (uint32_t)report.cpu);
    out->state = out->state ? out->state : state_names[report.state];
    WIRE_SET(out, steals, report.steals);
    WIRE_SET(out, sleeps, report.sleeps);
    WIRE_SET(out, chunks, READ(pool->seats[seat].chunks));
    WIRE_SET(out, cpu_ns, READ(pool->seats[seat].cpu_ns));
}

/*
 * Notes which job a worker is running. The reply can borrow the callback's name from its module,
 * because only the control thread releases modules.
 */
static bool note_job_on_seat(struct worker_state *state, void *context)
{
    const struct report *report = context;
    const struct pool_job *job = pool_job_owner(state->job);
    const uint32_t seat = READ(state->meter.seat);
    const bool is_loan = pool_job_is(job, KIND_LOAN);
    if (seat >= report->status.n_workers || READ(state->meter.is_waiting) ||
        (is_loan && !worker_is_seated(state->worker)))
        return false;
    Wsd__WorkerStatus *out = &report->workers[seat];
    if (is_loan)
        out->state = "lent";
    if (!peer_may_see(&report->asker->peer, job->account->identity.uid))
        return false;
    WIRE_SET(out, client, job->account->identity.id);
    WIRE_SET(out, job, job->number);
    out->callback = (char *)job->base.routine->entry.name;
    return false;
}

static char *state_of(const struct pool_job *job)
{
    if (job_status(&job->base) || READ(job->loan.recalled_ns))
        return "stopping";
    if (deferral_holds(job) && !pool_job_is(job, KIND_EACH))
        return "waiting";
    return READ(job->cpu_ns) ? "running" : "queued";
}

/*
 * Returns how many of the job's indices are done. All that a helping caller has claimed counts as
 * done, which may be too high by a chunk.
 */
static uint64_t count_done(const struct job *job)
{
    const uint32_t claimed = job->caller.claims ? (uint32_t)READ(*job->caller.claims) : 0;
    const uint64_t done =
        READ(job->done) + (uint64_t)span_index(&job->span, claimed) - (uint64_t)job->span.begin;
    return job->caller.claims ? MIN(done, job->span.length) : done;
}

static void describe_job(Wsd__JobStatus *out, const struct pool_job *job)
{
    static char *const kinds[] = {
        [KIND_LOOP] = "loop", [KIND_EACH] = "foreach", [KIND_TASK] = "task", [KIND_LOAN] = "loan"
    };
    wsd__job_status__init(out);
    WIRE_SET(out, client, job->account->identity.id);
    WIRE_SET(out, number, job->number);
    out->module = (char *)job->base.routine->module;
    out->callback = (char *)job->base.routine->entry.name;
    out->kind = kinds[job->base.routine->kind];
    out->state = state_of(job);
    WIRE_SET(out, priority, priority_of(flow_served_rank(job->flow)));
    WIRE_SET(out, done, count_done(&job->base));
    if (job->base.routine->kind == KIND_LOOP)
        WIRE_SET(out, total, job->base.span.length);
    WIRE_SET(out, cpu_ns, READ(job->cpu_ns));
}

static void list_jobs(struct report *report, struct account *account)
{
    Wsd__Status *status = &report->status;
    HOLD_LOCK(&account->lock);
    list_for_each(struct pool_job, job, &account->jobs, link) {
        const size_t i = status->n_jobs;
        if (i == MAX_JOBS) {
            WIRE_SET(status, truncated, true);
            break;
        }
        if (pool_job_has_callback(job))
            describe_job(status->jobs[status->n_jobs++] = &report->jobs[i], job);
    }
}

static void list_modules(struct report *report, const struct client *client)
{
    Wsd__Status *status = &report->status;
    for (struct loaded_module *item = client->modules ? client->modules->newest : NULL; item;
         item = item->older) {
        const struct module *module = &item->entries;
        if (!item->is_published)
            continue;
        if (status->n_modules == MAX_MODULES ||
            report->name_count + module->routine_count > MAX_CALLBACK_NAMES) {
            WIRE_SET(status, truncated, true);
            return;
        }
        Wsd__ModuleStatus *out = &report->modules[status->n_modules];
        wsd__module_status__init(status->modules[status->n_modules++] = out);
        WIRE_SET(out, client, client->account.identity.id);
        out->name = item->name;
        WIRE_SET(out, size, item->size);
        WIRE_SET(out, installed, item->is_installed);
        out->callbacks = report->names + report->name_count;
        for (; out->n_callbacks < module->routine_count; out->n_callbacks++)
            report->names[report->name_count++] =
                (char *)module->routines[out->n_callbacks].entry.name;
    }
}

static void describe_client(Wsd__ClientStatus *out, struct client *client)
{
    const struct account *account = &client->account;
    const struct channel *channel = account->channel;
    wsd__client_status__init(out);
    WIRE_SET(out, id, account->identity.id);
    WIRE_SET(out, pid, (uint32_t)account->identity.pid);
    WIRE_SET(out, uid, account->identity.uid);
    out->name = client->account.identity.name;
    WIRE_SET(out, ring, channel != NULL);
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        WIRE_SET(out, jobs_active, out->jobs_active + READ(flow->jobs_active));
        WIRE_SET(out, cpu_ns, out->cpu_ns + READ(flow->counts[COUNT_CPU_NS]));
        WIRE_SET(out, loans, out->loans + READ(flow->loans_out));
        WIRE_SET(out, caller_jobs,
                 out->caller_jobs + (channel ? READ(flow->ring->caller_jobs) : 0));
        WIRE_SET(out, caller_cpu_ns,
                 out->caller_cpu_ns + (channel ? READ(flow->ring->caller_cpu_ns) : 0));
    }
    WIRE_SET(out, jobs_done, READ(account->jobs_done));
    WIRE_SET(out, buffers, account->buffers.count);
    WIRE_SET(out, mapped_bytes, quota_used(&account->quota, RESOURCE_MAPPED_BYTES));
    WIRE_SET(out, modules, client->module_count);
    WIRE_SET(out, priority, priority_of(client->in_force.rank));
    if (client->in_force.max_seats)
        WIRE_SET(out, max_workers, client->in_force.max_seats);
    out->state = client_state_name(client_state(client));
}

/* Lists a user, unless it is listed already or the asker may not see it. */
static void list_user(struct report *report, uid_t uid)
{
    const struct clients *clients = report->asker->clients;
    Wsd__Status *status = &report->status;
    for (size_t i = 0; i < status->n_users; i++)
        if (report->users[i].uid == uid)
            return;
    if (!peer_may_see(&report->asker->peer, uid))
        return;
    Wsd__UserStatus *out = &report->users[status->n_users];
    wsd__user_status__init(status->users[status->n_users++] = out);
    const struct controls controls = controls_of_user(clients, uid);
    WIRE_SET(out, uid, uid);
    WIRE_SET(out, weight, (uint32_t)settings_for_user(clients->settings, uid).weight);
    if (controls.max_seats)
        WIRE_SET(out, max_workers, controls.max_seats);
    if (controls.has_rank)
        WIRE_SET(out, priority, priority_of(controls.rank));
    WIRE_SET(out, paused, controls.is_paused);
}

/* Lists the users that have controls of their own, whether or not they have a client. */
static void list_controlled_users(struct report *report)
{
    const struct clients *clients = report->asker->clients;
    for (size_t i = 0; i < clients->settings->user_count; i++)
        list_user(report, (uid_t)clients->settings->users[i].uid);
    for (size_t i = 0; i < clients->rules->count; i++)
        if (subject_is_user(clients->rules->items[i].subject))
            list_user(report, clients->rules->items[i].subject.uid);
}

static void report_deinit(struct report *report)
{
    void *const parts[] = {
        report->workers, report->status.workers, report->clients,      report->status.clients,
        report->jobs,    report->status.jobs,    report->modules,      report->status.modules,
        report->names,   report->users,          report->status.users,
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        free(parts[i]);
}

/* Allocates `count` messages, and the array of pointers to them that protobuf-c needs. */
#define RESERVE(report, field, count)                                                              \
    (((report)->field = calloc(count, sizeof *(report)->field)) &&                                 \
     ((report)->status.field = calloc(count, sizeof(void *))))

static bool report_reserve(struct report *report, const Wsd__GetStatus *request)
{
    const struct daemon_context *daemon = daemon_of(report->asker);
    size_t clients = 1;
    list_for_each(struct client, client, &daemon->clients.all, link)
        clients++;
    return RESERVE(report, workers, daemon->pool.seat_count) && RESERVE(report, clients, clients) &&
           RESERVE(report, users,
                   clients + daemon->settings.user_count + daemon->clients.rules->count) &&
           (!request->jobs || RESERVE(report, jobs, MAX_JOBS)) &&
           (!request->modules || (RESERVE(report, modules, MAX_MODULES) &&
                                  (report->names = calloc(MAX_CALLBACK_NAMES, sizeof(char *)))));
}

int request_status(struct client *client, uint64_t id, const Wsd__GetStatus *request,
                   struct error *error)
{
    struct daemon_context *daemon = daemon_of(client);
    CLEANUP(report_deinit) struct report report = { .asker = client, .status = WSD__STATUS__INIT };
    if (!report_reserve(&report, request))
        return fail_memory(error);

    Wsd__Status *status = &report.status;
    WIRE_SET(status, pid, (uint32_t)getpid());
    WIRE_SET(status, uptime_ns, now_ns() - daemon->started_ns);
    status->software = DAEMON_SOFTWARE;
    status->event_loop = (char *)events_name(daemon->loop.events);
    status->unpinned =
        daemon->sizing.placement.unpinned[0] ? daemon->sizing.placement.unpinned : NULL;
    for (; status->n_workers < daemon->pool.seat_count; status->n_workers++)
        wsd__worker_status__init(status->workers[status->n_workers] =
                                     &report.workers[status->n_workers]);
    workers_meter(&daemon->workers);
    workers_visit(&daemon->workers, note_job_on_seat, &report);
    for (uint32_t i = 0; i < status->n_workers; i++)
        describe_worker(&report.workers[i], &daemon->pool, i);

    list_for_each(struct client, other, &daemon->clients.all, link) {
        if (other == client || !other->greeted ||
            !peer_may_see(&client->peer, other->account.identity.uid))
            continue;
        status->clients[status->n_clients] = &report.clients[status->n_clients];
        describe_client(&report.clients[status->n_clients++], other);
        list_user(&report, other->account.identity.uid);
        if (report.jobs)
            list_jobs(&report, &other->account);
        if (report.modules)
            list_modules(&report, other);
    }
    list_controlled_users(&report);

    client_send(client, id, REPLY(DAEMON_STATUS, daemon_status, status));
    return 0;
}
