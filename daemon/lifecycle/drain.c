#include "daemon/lifecycle/drain.h"

#include "daemon/jobs/graph.h"
#include "daemon/jobs/ring.h"
#include "daemon/pool/pool_status.h"

/* A client offers and then looks at the board, so either it takes its job back or this sees it. */
void drain_begin(struct daemon_context *daemon)
{
    daemon->is_draining = true;
    pool_status_close(daemon->pool.status);
}

static bool are_all_idle(const struct daemon_context *daemon)
{
    list_for_each(node, &daemon->clients)
        if (!client_is_idle(CONTAINER_OF(node, struct client, link)))
            return false;
    return true;
}

/*
 * Until the rings are sealed, a worker may take a late offer before its client has taken it back.
 */
bool drain_is_complete(struct daemon_context *daemon)
{
    if (!are_all_idle(daemon)) {
        scheduler_notify(daemon->pool.scheduler); /* A stopped client may have skipped a seat. */
        return false;
    }
    atomic_store(&daemon->pool.is_sealed, true);
    return are_all_idle(daemon);
}

/* No request is read meanwhile. A client that finds the board closed only uses the socket. */
bool drain_begin_if_idle(struct daemon_context *daemon)
{
    if (!are_all_idle(daemon))
        return false;
    drain_begin(daemon);
    if (!are_all_idle(daemon))
        drain_cancel(daemon);
    return daemon->is_draining;
}

void drain_cancel(struct daemon_context *daemon)
{
    daemon->is_draining = false;
    pool_status_open(daemon->pool.status);
}

static bool has_backlog(const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (ring_has_backlog(&account->flows[rank]))
            return true;
    return false;
}

void drain_quiet_streams(struct daemon_context *daemon)
{
    list_for_each(node, &daemon->clients) {
        struct client *client = CONTAINER_OF(node, struct client, link);
        if (!client->closed && !has_backlog(&client->account) && !client_is_idle(client))
            graph_end_quiet_streams(&client->account, !client_has_state(client), now_ns());
    }
}

void drain_announce_shutdown(struct daemon_context *daemon, bool asked_for)
{
    list_for_each(node, &daemon->clients)
        client_announce_shutdown(CONTAINER_OF(node, struct client, link), asked_for);
}
