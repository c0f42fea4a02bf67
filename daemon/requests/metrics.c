/* The GetMetrics request. Users get the pool's figures and their own, and operators get all. */
#include <stdio.h>

#include "daemon/requests/handlers.h"

/* How each of a flow's counts is reported. */
static const struct {
    Wsd__Metric metric;
    char *kind;
} reported[FLOW_COUNTS] = {
    [COUNT_CPU_NS] = { WSD__METRIC__METRIC_POOL_TIME, NULL },
    [COUNT_STARTS] = { WSD__METRIC__METRIC_STARTS, NULL },
    [COUNT_QUEUED_NS] = { WSD__METRIC__METRIC_QUEUED_TIME, NULL },
    [COUNT_SUCCEEDED] = { WSD__METRIC__METRIC_JOBS, "succeeded" },
    [COUNT_FAILED] = { WSD__METRIC__METRIC_JOBS, "failed" },
    [COUNT_CANCELLED] = { WSD__METRIC__METRIC_JOBS, "cancelled" },
    [COUNT_TIMED_OUT] = { WSD__METRIC__METRIC_JOBS, "timed_out" },
    [COUNT_CRASHED] = { WSD__METRIC__METRIC_JOBS, "crashed" },
    [COUNT_LOANS] = { WSD__METRIC__METRIC_LOANS, NULL },
    [COUNT_RECALLED] = { WSD__METRIC__METRIC_LOANS_RECALLED, NULL },
    [COUNT_OVERDUE] = { WSD__METRIC__METRIC_LOANS_OVERDUE, NULL },
};

/* A reply, with all that it points to. */
struct report {
    Wsd__Metrics metrics;
    Wsd__Sample *samples;
    char limit_names[2][RESOURCE_COUNT][32];
};

/* There is room for this many samples that are not of a user or a seat. */
#define POOL_SAMPLES (INCIDENT_COUNT + 8)

static Wsd__Sample *add(struct report *report, Wsd__Metric metric, uint64_t value, char *kind)
{
    Wsd__Sample *sample = &report->samples[report->metrics.n_samples];
    wsd__sample__init(report->metrics.samples[report->metrics.n_samples++] = sample);
    WIRE_SET(sample, metric, metric);
    WIRE_SET(sample, value, value);
    sample->kind = kind;
    return sample;
}

static void add_user(struct report *report, const struct user_totals *user, uint32_t uid)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        const struct use *use = &user->ranks[rank];
        for (size_t i = 0; i <= FLOW_COUNTS; i++) {
            Wsd__Sample *sample =
                i < FLOW_COUNTS
                    ? add(report, reported[i].metric, use->counts[i], reported[i].kind)
                    : add(report, WSD__METRIC__METRIC_CALLER_TIME, use->caller_ns, NULL);
            WIRE_SET(sample, uid, uid);
            WIRE_SET(sample, priority, priority_of(rank));
        }
    }
}

static void add_clients(struct report *report, const struct client *asker)
{
    uint64_t counts[CLIENT_STATES] = { 0 }, jobs = 0;
    list_for_each(struct client, client, &asker->clients->all, link) {
        if (client == asker || !client->greeted)
            continue;
        counts[client_state(client)]++;
        for (enum rank rank = 0; rank < RANK_COUNT; rank++)
            jobs += atomic_load(&client->account.flows[rank].jobs_active);
    }
    for (enum client_state state = 0; state < CLIENT_STATES; state++)
        add(report, WSD__METRIC__METRIC_CLIENTS, counts[state], client_state_name(state));
    add(report, WSD__METRIC__METRIC_JOBS_ACTIVE, jobs, NULL);
}

static void add_incidents(struct report *report)
{
    static char *const faults[] = { [INCIDENT_CRASH] = "crash",
                                    [INCIDENT_EXIT] = "exit",
                                    [INCIDENT_FORCED_STOP] = "forced_stop",
                                    [INCIDENT_THREAD_CRASH] = "thread_crash" };
    for (enum incident incident = 0; incident < COUNT_OF(faults); incident++)
        add(report, WSD__METRIC__METRIC_FAULTS, incident_count(incident), faults[incident]);
    add(report, WSD__METRIC__METRIC_REEXECS, incident_count(INCIDENT_REEXEC), NULL);
    add(report, WSD__METRIC__METRIC_LIMITS_HIT, incident_count(INCIDENT_MAPPINGS),
        "vm.max_map_count");
    for (int is_users = 0; is_users < 2; is_users++) {
        /* Only a user has a limit on connections, which is the first resource. */
        for (enum resource resource = !is_users; resource < RESOURCE_COUNT; resource++) {
            char *name = report->limit_names[is_users][resource];
            snprintf(name, sizeof **report->limit_names, "%s-%s", is_users ? "user" : "client",
                     quota_resource_name(resource));
            const enum incident first = is_users ? INCIDENT_USER_LIMIT : INCIDENT_CLIENT_LIMIT;
            add(report, WSD__METRIC__METRIC_LIMITS_HIT, incident_count(first + resource), name);
        }
    }
}

int request_metrics(struct client *client, uint64_t id, struct error *error)
{
    const struct daemon_context *daemon = daemon_of(client);
    const struct totals *totals = client->clients->totals;
    clients_add_to_totals(client->clients);
    const size_t most = POOL_SAMPLES + totals->seat_count +
                        (totals->user_count + 1) * RANK_COUNT * (FLOW_COUNTS + 1);
    CLEANUP(freep) Wsd__Sample *samples = calloc(most, sizeof *samples);
    CLEANUP(freep) Wsd__Sample **list = calloc(most, sizeof(Wsd__Sample *));
    if (!samples || !list)
        return fail_memory(error);
    struct report report = { .metrics = WSD__METRICS__INIT, .samples = samples };
    report.metrics.samples = list;

    add(&report, WSD__METRIC__METRIC_START_TIME, daemon->carryover->first_start_ns, NULL);
    add(&report, WSD__METRIC__METRIC_SEATS, daemon->pool.seat_count, NULL);
    for (uint32_t seat = 0; seat < totals->seat_count; seat++) {
        Wsd__Sample *sample =
            add(&report, WSD__METRIC__METRIC_SEAT_TIME, totals->seat_ns[seat], NULL);
        WIRE_SET(sample, seat, seat);
    }
    add_clients(&report, client);
    add_incidents(&report);
    for (size_t i = 0; i < totals->user_count; i++)
        if (peer_may_see(&client->peer, totals->users[i].uid))
            add_user(&report, &totals->users[i], totals->users[i].uid);
    if (client->peer.is_operator && totals->user_count == MAX_TOTALLED_USERS)
        add_user(&report, &totals->other_users, WIRE_OTHER_USERS);
    client_send(client, id, REPLY(METRICS, metrics, &report.metrics));
    return 0;
}
