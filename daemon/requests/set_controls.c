/* The SetControls request: who may change what, and which clients are meant. */
#include <inttypes.h>

#include "daemon/clients/controls.h"
#include "daemon/requests/handlers.h"

static int read_change(const Wsd__SetControls *request, bool is_operator, struct change *out,
                       struct error *error)
{
    if (request->has_client + request->has_pid + request->has_uid != 1 ||
        (request->has_priority && request->unsets_priority))
        return fail(error, -EINVAL,
                    "SetControls needs one of client, pid and uid, and cannot both set and unset "
                    "the priority");
    const int r = job_check_priority_and_grain(rank_of(request->priority), 0, error);
    if (r < 0)
        return r;
    *out = (struct change){
        .is_operators = is_operator,
        .sets_rank = request->has_priority || request->unsets_priority,
        .sets_max_seats = request->has_max_workers,
        .sets_pause = request->has_paused,
        .to = { request->has_priority, (enum rank)rank_of(request->priority), request->max_workers,
                request->paused },
    };
    return 0;
}

static bool is_meant(const struct client *other, const struct client *asker,
                     const Wsd__SetControls *request)
{
    const struct client_identity *identity = &other->account.identity;
    return other != asker && other->greeted && !other->closed &&
           (request->has_uid   ? request->uid == identity->uid
            : request->has_pid ? request->pid && request->pid == (uint32_t)identity->pid
                               : request->client == identity->id);
}

static struct subject subject_of(const struct client *other, const Wsd__SetControls *request)
{
    struct subject subject = client_subject(other);
    subject.client = request->has_client ? subject.client : 0;
    return subject;
}

/* Refuses a user's change that would do nothing, because an operator has said otherwise. */
static int check_allowed(const struct client *asker, struct subject subject,
                         const struct change *change, struct error *error)
{
    if (change->is_operators)
        return 0;
    if (subject.uid != asker->peer.credentials.uid)
        return fail(error, -EPERM,
                    "only root and the daemon's user may control another user's work; try sudo");
    const struct controls set = rules_find(asker->clients->rules, subject, true);
    const uint32_t most = subject_is_user(subject)
                              ? controls_operators_limit(asker->clients, subject.uid)
                              : set.max_seats;
    if (change->to.has_rank && change->to.rank > (set.has_rank ? set.rank : RANK_NORMAL))
        return fail(error, -EPERM, "only root and the daemon's user may raise a priority");
    if (most && change->to.max_seats > most)
        return fail(error, -EPERM,
                    "an operator has set a limit of %u workers, and only an operator may raise it",
                    most);
    if (change->sets_pause && !change->to.is_paused && set.is_paused)
        return fail(error, -EPERM,
                    "an operator has paused that, and only an operator may resume it");
    return 0;
}

/* Checks the change for every subject, or makes it. A user needs no client to be one. */
static int visit_subjects(const struct client *asker, const Wsd__SetControls *request,
                          const struct change *change, bool only_checks, struct error *error)
{
    struct clients *clients = asker->clients;
    const struct subject user = { .uid = request->uid };
    if (request->has_uid)
        return only_checks ? check_allowed(asker, user, change, error)
                           : rules_change(clients->rules, user, change, error);
    int r = 0;
    list_for_each(struct client, other, &clients->all, link)
        if (r == 0 && is_meant(other, asker, request))
            r = only_checks
                    ? check_allowed(asker, subject_of(other, request), change, error)
                    : rules_change(clients->rules, subject_of(other, request), change, error);
    return r;
}

int request_set_controls(struct client *client, uint64_t id, const Wsd__SetControls *request,
                         struct error *error)
{
    struct clients *clients = client->clients;
    struct change change;
    int r = read_change(request, client->peer.is_operator, &change, error);
    if (r != 0 || (r = visit_subjects(client, request, &change, true, error)) < 0)
        return r;

    size_t count = 0;
    list_for_each(struct client, other, &clients->all, link)
        count += is_meant(other, client, request);
    if (!count && request->has_pid)
        return fail(error, -ESRCH, "process %u is no client; `wsctl status` lists them",
                    request->pid);
    if (!count && request->has_client)
        return fail(error, -ESRCH, "there is no client %" PRIu64 "; `wsctl status` lists them",
                    request->client);
    CLEANUP(freep) uint64_t *ids = calloc(count + 1, sizeof *ids);
    if (!ids)
        return fail_memory(error);

    rules_prune(clients->rules);
    r = visit_subjects(client, request, &change, false, error);
    Wsd__Controlled controlled = WSD__CONTROLLED__INIT;
    controlled.clients = ids;
    list_for_each(struct client, other, &clients->all, link) {
        if (!is_meant(other, client, request))
            continue;
        controls_apply(other);
        ids[controlled.n_clients++] = other->account.identity.id;
    }
    controls_apply(client); /* A change for its user applies to the asker too. */
    if (r < 0)
        return r;
    client_send(client, id, REPLY(CONTROLLED, controlled, &controlled));
    return 0;
}
