/* The client's half of opening a connection: finding a daemon that runs, and greeting it. */
#pragma once

#include "proto/wire/wire.h"

/* What a client asks for in its Hello. A zeroed one asks for nothing. */
struct wishes {
    uint64_t features;
    uint32_t max_workers;
    bool has_priority;
    int64_t priority;
};

struct dial {
    int socket; /* The socket is in blocking mode. */
    struct wire_reader reader;
    Wsd__Reply *greeting; /* The daemon's first reply, which holds a Welcome. */
    /* When to stop waiting for the daemon, or 0 for only the usual time-out. */
    uint64_t deadline_ns;
};

/* Returns `path`, or else $WSD_SOCKET; or NULL if neither is set and a daemon has to be found. */
const char *dial_named_socket(const char *path);

/*
 * Connects to the named socket if there is one, and otherwise to the user's or else the system's.
 * It greets the daemon and asks for `features`. It never starts a daemon. -ENOENT, -ECONNREFUSED
 * and -ECONNRESET mean that no daemon is there.
 */
int dial_open(struct dial *dial, const char *path, uint64_t features, struct error *error);

/*
 * Connects as dial_open() does, but waits for an answer only until the deadline, if that comes
 * before the usual time-out.
 */
int dial_open_until(struct dial *dial, const char *path, const struct wishes *wishes,
                    uint64_t deadline_ns, struct error *error);
void dial_close(struct dial *dial);

/* Whether a result of dial_open() means that no daemon is there. */
bool dial_found_nobody(int result);

/*
 * Sends a request and waits a bounded time for the next reply, which the caller must free. If the
 * reply's status is negative, it fails with that status and the reply's message.
 */
int dial_call(struct dial *dial, const Wsd__Request *request, Wsd__Reply **out,
              struct error *error);
