/* The client's half of opening a connection: finding a daemon that runs, and greeting it. */
#pragma once

#include "proto/wire/wire.h"

struct dial {
    int socket; /* Blocking. */
    struct wire_reader reader;
    Wsd__Reply *greeting; /* Has a Welcome. */
    uint64_t deadline_ns; /* For the greeting; or 0, for the usual time. */
};

/* The socket that the caller or $WSD_SOCKET names, or NULL if a daemon has to be looked for. */
const char *dial_named_socket(const char *path);

/*
 * Connects to the named socket, else to the user's, else to the system's, and asks for `features`.
 * Starts nothing. -ENOENT, -ECONNREFUSED and -ECONNRESET mean that no daemon is there.
 */
int dial_open(struct dial *dial, const char *path, uint64_t features, struct error *error);

/* The same, but it waits for an answer only until the deadline, if that comes sooner. */
int dial_open_until(struct dial *dial, const char *path, uint64_t features, uint64_t deadline_ns,
                    struct error *error);
void dial_close(struct dial *dial);

bool dial_found_nobody(int result);

/* Sends a request and waits a bounded time for the next reply. A refusal is a failure. */
int dial_call(struct dial *dial, const Wsd__Request *request, Wsd__Reply **out,
              struct error *error);
