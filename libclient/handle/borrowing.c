#include "libclient/handle/borrowing.h"

#include "libclient/handle/attach.h"
#include "libclient/handle/cancellation.h"

static struct session *hold_session(void *client)
{
    return handle_hold_session(client);
}

static void reconnect(void *client, const struct session *lost, bool may_start_daemon)
{
    reattach_once(client, lost, may_start_daemon);
}

/*
 * The borrower is published only after its first look for a daemon, so that other threads wait for
 * that too.
 */
int borrowing_start(ws_client *client, struct error *error)
{
    if (atomic_load(&client->borrower))
        return 0;
    DISABLE_CANCELLATION;
    const struct session_source source = { client, hold_session, reconnect,
                                           client->wishes.max_workers };
    pthread_mutex_lock(&client->lock);
    const int r = client->new_borrower
                      ? 0
                      : borrower_new(&source, client->session, &client->new_borrower, error);
    struct borrower *borrower = client->new_borrower;
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    borrower_await_first_look(borrower);
    sanitizer_release(&client->borrower);
    atomic_store(&client->borrower, borrower);
    return 0;
}
