#include "daemon/clients/drain.h"

#include "daemon/jobs/streams.h"
#include "daemon/pool/pool_status.h"

/*
 * A client offers a job and then reads the pool status. The daemon closes the pool status and then
 * reads the rings. So either the client takes its job back, or the daemon sees the job.
 */
void drain_begin(struct clients *clients)
{
    clients->is_draining = true;
    pool_status_close(clients->pool->status);
    ticker_fire(&clients->pool->monitor_ticker); /* It ends the loans. */
}

static bool are_all_idle(const struct clients *clients)
{
    list_for_each(struct client, client, &clients->all, link)
        if (!client_is_idle(client))
            return false;
    return true;
}

/*
 * The clients are checked again after the rings are sealed. Until then, a worker may take a late
 * offer before its client has taken it back.
 */
bool drain_is_complete(struct clients *clients)
{
    if (!are_all_idle(clients)) {
        /*
         * A client may have offered a job without waking its skipped seat, and then been stopped.
         */
        scheduler_notify(clients->pool->scheduler);
        return false;
    }
    atomic_store(&clients->pool->is_sealed, true);
    return are_all_idle(clients);
}

/*
 * Beginning and then cancelling a drain is harmless. A client that finds the pool status closed
 * only turns to the socket, and no request is read in between.
 */
bool drain_begin_if_idle(struct clients *clients)
{
    if (!are_all_idle(clients))
        return false;
    drain_begin(clients);
    if (!are_all_idle(clients))
        drain_cancel(clients);
    return clients->is_draining;
}

void drain_cancel(struct clients *clients)
{
    clients->is_draining = false;
    pool_status_open(clients->pool->status);
}

void drain_quiet_streams(struct clients *clients)
{
    list_for_each(struct client, client, &clients->all, link)
        if (!client->closed && !account_has_backlog(&client->account) && !client_is_idle(client))
            streams_end_quiet(&client->account, !client_has_state(client), now_ns());
}

void drain_announce_shutdown(struct clients *clients, bool asked_for)
{
    list_for_each(struct client, client, &clients->all, link)
        client_announce_shutdown(client, asked_for);
}
