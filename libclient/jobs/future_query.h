/* Asking after a future's job, and having it cancelled. None of these needs the client's lock. */
#pragma once

#include "libclient/handle/future.h"

/*
 * Sends a request about its job to the daemon that knows it. -ECONNRESET: that one has gone.
 * -ETIME: it does not answer, and the request `is_brief` or the job's time has run out.
 */
int future_call(ws_future *future, Wsd__Request *request, Wsd__Reply__BodyCase expected,
                Wsd__Reply **out, bool is_brief, struct error *error);

/* The same with a request whose body is the future's name. */
int future_ask(ws_future *future, Wsd__Request__BodyCase request, Wsd__Reply__BodyCase expected,
               Wsd__Reply **out, bool is_brief, struct error *error);

/* Returns 1 if it has, 0 if not, or a failure. It does not ask the daemon. */
int future_has_ended(ws_future *future, struct error *error);

/* As ws_wait(), but a signal does not end it. */
int future_wait_uninterrupted(ws_future *future, int timeout_ms);
