/*
 * The relay is a thread that joins the library's held jobs to the daemon's. It settles the daemon's
 * futures that held jobs come after, sends the held jobs that are ready for the daemon, and
 * enforces held jobs' time limits. A client has one only once a held job has needed it. Both
 * functions need the client's lock.
 */
#pragma once

#include "libclient/handle/handle.h"

/* Starts the client's relay, unless it has one. */
int relay_start(ws_client *client, struct error *error);

/*
 * Waits for the relay of a client that is disconnecting to end, if there is one. It may be sending
 * a job, so this drops the lock meanwhile.
 */
void relay_stop(ws_client *client);
