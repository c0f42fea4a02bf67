/*
 * Jobs that nobody waits for yet. The library has no thread to notice their ends, so a future
 * settles, and lets go of its buffers, when a later call sees that its job is over.
 */
#pragma once

#include "libclient/call.h"

/* Under its client's lock, for as long as it has one. */
struct ws_future {
    ws_client *client; /* NULL once that has disconnected. */
    struct list link;
    struct call call; /* Released once it has settled and nobody is waiting. */
    unsigned waiters;
    bool settled;
    int status;
    char *message;
};

/* These need the client's lock. */

void future_settle(ws_future *future, int status, const struct error *error);

/* Frees a future whose job has ended or never started. */
void future_destroy(ws_future *future);

/* Looks at up to `most` futures that the user has freed, and destroys those that are over. */
void futures_reap(ws_client *client, size_t most);

/* For a client that is disconnecting: settles every future, and cuts it loose. */
void futures_abandon(ws_client *client);
