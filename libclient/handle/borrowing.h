/* A client's borrower, which is started when the client first has a local callback. */
#pragma once

#include "libclient/borrow/setup.h"
#include "libclient/handle/handle.h"

/* Starts the client's borrower, unless another thread has. Takes the client's lock. */
int borrowing_start(ws_client *client, struct error *error);

/* Sets *out to the client's borrower. Call it without the client's lock. */
static inline int borrowing_get(ws_client *client, struct borrower **out, struct error *error)
{
    const int r = atomic_load(&client->borrower) ? 0 : borrowing_start(client, error);
    *out = atomic_load(&client->borrower);
    sanitizer_acquire(&client->borrower);
    return r;
}
