#include "daemon/lifecycle/reexec_policy.h"

#include "daemon/accounts/mappings.h"
#include "daemon/lifecycle/drain.h"
#include "daemon/loop/log.h"
#include "daemon/modules/module_set.h"
#include "daemon/modules/static_tls.h"

/* Each keeps its stack. The second limit is for when a client's modules hold state. */
#define MAX_RETIRED               256
#define MAX_RETIRED_DESPITE_STATE 1024

/* A job in a ring ends without the control thread, which has to look to know that all have. */
#define LOOK_NS (100 * MILLISECOND)

/* A shared library's thread may have been working for any client. Only the place can tell which. */
static struct client *find_culprit(struct commons *commons, const struct thread_crash *crash)
{
    list_for_each(node, &commons->clients) {
        struct client *client = CONTAINER_OF(node, struct client, link);
        if (!client->closed && client->modules &&
            (crash->is_librarys ? loader_contains(&client->modules->loader, crash->place)
                                : client->modules == loaded_module_of(crash->module)->set))
            return client;
    }
    return NULL;
}

/* The client's jobs may wait for the thread or count on its work, so they cannot go on. */
static void report_crash(struct commons *commons, const struct thread_crash *crash)
{
    struct error cause;
    fault_describe(crash->fault, &cause);
    error_prefix(&cause, "a thread that module %.200s started ",
                 loaded_module_of(crash->module)->name);
    struct client *client = find_culprit(commons, crash);
    if (client) {
        client->account.has_lost_a_thread = true;
        client_expel(client, 0, -EFAULT, &cause);
    } else {
        log_error("%s", cause.text);
        commons->must_renew |= crash->is_librarys; /* A job may be waiting for the thread. */
    }
}

void shedding_note_crashes(struct shedding *shedding, struct commons *commons)
{
    for (struct thread_crash crash; thread_groups_next_crash(&crash); shedding->crashed_threads++) {
        commons->patrol.wrecks.has_lost_a_lock |= crash.may_hold_lock;
        if (!crash.is_reported)
            report_crash(commons, &crash);
    }
    if (shedding->unguarded_crashes == fault_count_unguarded())
        return;
    shedding->unguarded_crashes = fault_count_unguarded();
    log_error("a thread that a shared library started has crashed");
    commons->must_renew = true; /* The library may be waiting for it, for every client. */
}

uint32_t shedding_count_retired(const struct shedding *shedding, const struct commons *commons)
{
    return commons->patrol.wrecks.retired + shedding->crashed_threads + shedding->unguarded_crashes;
}

static bool any_client(struct commons *commons, bool (*is_such)(struct client *client))
{
    list_for_each(node, &commons->clients)
        if (is_such(CONTAINER_OF(node, struct client, link)))
            return true;
    return false;
}

static bool would_notice(struct client *client)
{
    return (client->greeted && !client->closed && !client->reattaches) || client_has_state(client);
}

static bool shares_locks(struct client *client)
{
    return !client->closed && client->modules && client->modules->loader.shares_locks;
}

static bool is_overdue(struct commons *commons, uint32_t retired)
{
    return commons->must_renew || commons->patrol.wrecks.has_empty_seat ||
           (commons->patrol.wrecks.has_lost_a_lock && any_client(commons, shares_locks)) ||
           commons->residue.mappings >= mappings_limit() / 4 ||
           retired >= MAX_RETIRED_DESPITE_STATE ||
           (retired >= MAX_RETIRED && !any_client(commons, client_has_state));
}

bool shedding_is_due(struct shedding *shedding, struct commons *commons, uint64_t *deadline_ns)
{
    const uint32_t retired = shedding_count_retired(shedding, commons);
    if (is_overdue(commons, retired))
        return true;
    if (commons->reclaim.has_looked && list_is_empty(&commons->clients)) {
        shedding->has_leaks = reclaim_finds_leaks(&commons->reclaim);
        commons->reclaim.has_looked = false;
    }
    if (!retired && !commons->residue.modules && !shedding->has_leaks &&
        commons->residue.static_tls < STATIC_TLS_SIZE / 4)
        return false;

    const uint64_t now = now_ns();
    if (!shedding->look_ns ||
        (shedding->is_held_off && shedding->departures != commons->departures)) {
        shedding->is_held_off = false;
        shedding->look_ns = now + LOOK_NS;
    }
    if (!shedding->is_held_off && now >= shedding->look_ns) {
        shedding->look_ns = now + LOOK_NS;
        shedding->departures = commons->departures;
        shedding->is_held_off = any_client(commons, would_notice);
        if (!shedding->is_held_off && errands_are_done(&commons->errands) &&
            leave_if_idle(commons)) {
            /* A job may have run since the first look. Now none can. */
            if (!any_client(commons, would_notice))
                return true;
            leave_cancel(commons);
        }
    }
    if (!shedding->is_held_off)
        *deadline_ns = MIN(*deadline_ns, shedding->look_ns);
    return false;
}
