/*
 * Making buffers, modules and results known to the client's daemon. That takes a request each, and
 * the client's lock is dropped for every wait, since fork() and other threads need it even if the
 * daemon is stopped. One thread registers at a time, so nothing is registered twice.
 */
#pragma once

#include "libclient/handle/handle.h"

struct registration {
    ws_client *client;
    struct session *session;
    uint64_t limit_ns; /* As for connection_call(). */
};

/* All of these need the client's lock, and may drop it. */

/* Waits for this thread's turn. On success, follow it with registration_end(). */
int registration_begin(const struct registration *registration, struct error *error);
void registration_end(const struct registration *registration);

/* As connection_call(). It gives -ESHUTDOWN if the session is no longer the client's. */
int registration_call(const struct registration *registration, Wsd__Request *request, int fd,
                      Wsd__Reply__BodyCase expected, Wsd__Reply **out, struct error *error);

/* Sees to it that the region has an id. The caller must hold a buffer in it. */
int region_register(const struct registration *registration, struct region *region,
                    struct error *error);
