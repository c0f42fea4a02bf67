/* Requests to the daemon. */
#pragma once

#include "proto/wire/dial.h"

/* Fails unless the reply has that body. Free *out, even on failure, with wire_reply_freep(). */
int ask(struct dial *dial, const Wsd__Request *request, Wsd__Reply__BodyCase body, Wsd__Reply **out,
        struct error *error);

int ask_status(struct dial *dial, bool jobs, bool modules, Wsd__Reply **out, struct error *error);

/* The status's client of that id; or a blank one. */
const Wsd__ClientStatus *find_client(const Wsd__Status *status, uint64_t id);
