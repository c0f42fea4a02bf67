#include "daemon/lifecycle/drain.h"

#include "daemon/jobs/graph.h"
#include "daemon/jobs/ring.h"
#include "daemon/pool/pool_status.h"

/* A client offers and then looks at the board, so either it takes its job back or this sees it. */
void leave_begin(struct commons *commons)
{
    commons->is_leaving = true;
    board_close(commons->pool.board);
}

static bool are_all_idle(const struct commons *commons)
{
    list_for_each(node, &commons->clients)
        if (!client_is_idle(CONTAINER_OF(node, struct client, link)))
            return false;
    return true;
}

/*
 * Until the rings are sealed, a worker may take a late offer before its client has taken it back.
 */
bool leave_is_ready(struct commons *commons)
{
    if (!are_all_idle(commons)) {
        scheduler_notify(commons->pool.scheduler); /* A stopped client may have spared a seat. */
        return false;
    }
    atomic_store(&commons->pool.is_sealed, true);
    return are_all_idle(commons);
}

/* No request is read meanwhile. A client that finds the board closed only uses the socket. */
bool leave_if_idle(struct commons *commons)
{
    if (!are_all_idle(commons))
        return false;
    leave_begin(commons);
    if (!are_all_idle(commons))
        leave_cancel(commons);
    return commons->is_leaving;
}

void leave_cancel(struct commons *commons)
{
    commons->is_leaving = false;
    board_open(commons->pool.board);
}

static bool has_backlog(const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (ring_has_backlog(&account->flows[rank]))
            return true;
    return false;
}

void leave_quiet_streams(struct commons *commons)
{
    list_for_each(node, &commons->clients) {
        struct client *client = CONTAINER_OF(node, struct client, link);
        if (!client->closed && !has_backlog(&client->account) && !client_is_idle(client))
            graph_end_quiet_streams(&client->account, !client_has_state(client), now_ns());
    }
}

void leave_bid_farewell(struct commons *commons, bool asked_for)
{
    list_for_each(node, &commons->clients)
        client_bid_farewell(CONTAINER_OF(node, struct client, link), asked_for);
}
