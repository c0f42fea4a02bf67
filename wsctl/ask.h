/* Sends wsctl's requests to the daemon, and looks things up in the replies. */
#pragma once

#include "proto/wire/dial.h"

/*
 * Sends a request and waits for its reply, which must have the given kind of body. Free *out with
 * wire_reply_freep(), even on failure.
 */
int ask(struct dial *dial, const Wsd__Request *request, Wsd__Reply__BodyCase body, Wsd__Reply **out,
        struct error *error);

int ask_status(struct dial *dial, bool jobs, bool modules, Wsd__Reply **out, struct error *error);

/* Returns the client with that id in the status, or a blank client if there is none. */
const Wsd__ClientStatus *find_client(const Wsd__Status *status, uint64_t id);
