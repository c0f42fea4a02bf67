/* Requests about a future's job, such as to cancel it. Call these without the client's lock. */
#pragma once

#include "libclient/handle/future.h"

/*
 * Sends a request about the future's job to the daemon that knows it, and waits for the reply.
 * -ECONNRESET: that daemon has gone. -ETIME: it does not answer, and either the request `is_brief`
 * or the job's time has run out.
 */
int future_call(ws_future *future, Wsd__Request *request, Wsd__Reply__BodyCase expected,
                Wsd__Reply **out, bool is_brief, struct error *error);

/* Calls future_call() with a request whose body is just the future's name. */
int future_ask(ws_future *future, Wsd__Request__BodyCase request, Wsd__Reply__BodyCase expected,
               Wsd__Reply **out, bool is_brief, struct error *error);

/* Returns 1 if the job has ended, 0 if not, or a failure. It does not ask the daemon. */
int future_has_ended(ws_future *future, struct error *error);

/* Calls ws_wait(), and calls it again whenever a signal interrupts it. */
int future_wait_uninterrupted(ws_future *future, int timeout_ms);
