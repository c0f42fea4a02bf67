#include "daemon/lifecycle/reexec_policy.h"

#include "daemon/accounts/incidents.h"
#include "daemon/accounts/mappings.h"
#include "daemon/clients/drain.h"
#include "daemon/faults/backtrace.h"
#include "daemon/loop/log.h"
#include "daemon/modules/static_tls.h"

/*
 * How many retired threads force a re-execution, since each keeps its stack. The higher limit
 * applies while any client's modules hold state.
 */
#define MAX_RETIRED               256
#define MAX_RETIRED_DESPITE_STATE 1024

/* How often to check for idle clients. Jobs from a ring end without telling the control thread. */
#define CHECK_NS (100 * MILLISECOND)

/*
 * Returns the client to blame for a crash, or NULL. A shared library's thread may have been working
 * for any client, so only the address of the crash can tell which.
 */
static struct client *find_culprit(struct daemon_context *daemon, const struct thread_crash *crash)
{
    list_for_each(struct client, client, &daemon->clients.all, link)
        if (!client->closed && client->modules &&
            (crash->is_of_library ? loader_contains(&client->modules->loader, crash->place)
                                  : client->modules == loaded_module_of(crash->module)->set))
            return client;
    return NULL;
}

/* Whether a client other than `leaving` may come to need a lock that a stopped thread holds. */
static bool needs_lost_lock(struct daemon_context *daemon, const struct client *leaving)
{
    if (!daemon->monitor.faulted.has_lost_a_lock)
        return false;
    list_for_each(struct client, client, &daemon->clients.all, link)
        if (client != leaving && !client->closed && client->modules &&
            client->modules->loader.shares_locks)
            return true;
    return false;
}

/*
 * Logs a crash, and drops the client to blame, whose jobs may be waiting for the thread or counting
 * on its work.
 */
static void report_crash(struct daemon_context *daemon, const struct thread_crash *crash)
{
    struct error what, where, cause;
    fault_describe(crash->guard, &what);
    backtrace_describe(crash->guard, crash->module->code, &where);
    error_format(&cause, "a thread that module %.200s started %s%s%s",
                 loaded_module_of(crash->module)->name, what.text, where.text,
                 fault_stray_address(crash->guard) ? "; " POINTER_HINT : "");
    struct client *client = find_culprit(daemon, crash);
    if (client) {
        /* The drain begins first, or a new job could wait for ever for the lost lock. */
        if (needs_lost_lock(daemon, client))
            drain_begin(&daemon->clients);
        client->account.has_lost_a_thread = true;
        client_drop(client, 0, -EFAULT, &cause);
    } else {
        log_error("%s", cause.text);
        daemon->must_reexec |= crash->is_of_library; /* A job may be waiting for the thread. */
    }
}

void reexec_policy_note_crashes(struct reexec_policy *policy, struct daemon_context *daemon)
{
    for (struct thread_crash crash; thread_groups_next_crash(&crash); policy->crashed_threads++) {
        daemon->monitor.faulted.has_lost_a_lock |= crash.may_hold_lock;
        incident_note(INCIDENT_THREAD_CRASH);
        if (!crash.is_reported)
            report_crash(daemon, &crash);
    }
    if (policy->unguarded_crashes == fault_count_unguarded())
        return;
    for (; policy->unguarded_crashes != fault_count_unguarded(); policy->unguarded_crashes++)
        incident_note(INCIDENT_THREAD_CRASH);
    log_error("a thread that a shared library started has crashed");
    /* The library may be waiting for that thread, which would hold up every client. */
    daemon->must_reexec = true;
}

uint32_t reexec_policy_count_retired(const struct reexec_policy *policy,
                                     const struct daemon_context *daemon)
{
    return daemon->monitor.faulted.retired + policy->crashed_threads + policy->unguarded_crashes;
}

static bool any_client(struct daemon_context *daemon, bool (*is_such)(struct client *client))
{
    list_for_each(struct client, client, &daemon->clients.all, link)
        if (is_such(client))
            return true;
    return false;
}

/* A client would notice a re-execution if it cannot reattach, or if it would lose state. */
static bool would_notice(struct client *client)
{
    return (client->greeted && !client->closed && !client->reattaches) || client_has_state(client);
}

static bool is_overdue(struct daemon_context *daemon, uint32_t retired)
{
    return daemon->must_reexec || daemon->clients.is_draining ||
           daemon->monitor.faulted.has_empty_seat || needs_lost_lock(daemon, NULL) ||
           daemon->clients.unloader.residue.mappings >= mappings_limit() / 4 ||
           retired >= MAX_RETIRED_DESPITE_STATE ||
           (retired >= MAX_RETIRED && !any_client(daemon, client_has_state));
}

bool reexec_policy_is_due(struct reexec_policy *policy, struct daemon_context *daemon,
                          uint64_t *deadline_ns)
{
    const uint32_t retired = reexec_policy_count_retired(policy, daemon);
    if (is_overdue(daemon, retired))
        return true;
    if (daemon->reclaim.has_checked && list_is_empty(&daemon->clients.all)) {
        policy->has_leaks = reclaim_finds_leaks(&daemon->reclaim);
        daemon->reclaim.has_checked = false;
    }
    if (!retired && !daemon->clients.unloader.residue.modules && !policy->has_leaks &&
        daemon->clients.unloader.residue.static_tls < STATIC_TLS_SIZE / 4)
        return false;

    const uint64_t now = now_ns();
    if (!policy->check_ns ||
        (policy->is_held_off && policy->departures != daemon->clients.departures)) {
        policy->is_held_off = false;
        policy->check_ns = now + CHECK_NS;
    }
    if (!policy->is_held_off && now >= policy->check_ns) {
        policy->check_ns = now + CHECK_NS;
        policy->departures = daemon->clients.departures;
        policy->is_held_off = any_client(daemon, would_notice);
        if (!policy->is_held_off && background_tasks_are_done(&daemon->loop.background) &&
            drain_begin_if_idle(&daemon->clients)) {
            /*
             * A job may have left state since the check above. Now that the drain has begun, none
             * can.
             */
            if (!any_client(daemon, would_notice))
                return true;
            drain_cancel(&daemon->clients);
        }
    }
    if (!policy->is_held_off)
        *deadline_ns = MIN(*deadline_ns, policy->check_ns);
    return false;
}
