/*
 * Registers buffers, modules and results with the client's daemon. Each takes a request, and the
 * client's lock is dropped for every wait, since fork() and other threads need that lock even if
 * the daemon is stopped. One thread registers at a time, so nothing is registered twice.
 */
#pragma once

#include "libclient/handle/handle.h"

struct registration {
    ws_client *client;
    struct session *session;
    uint64_t limit_ns; /* As for connection_call(). */
};

/* All of these functions need the client's lock, and may drop it. */

/* Takes the registration lock. On success, release it with registration_end(). */
int registration_begin(const struct registration *registration, struct error *error);
void registration_end(const struct registration *registration);

/* Calls connection_call(). It also gives -ESHUTDOWN if the session is no longer the client's. */
int registration_call(const struct registration *registration, Wsd__Request *request, int fd,
                      Wsd__Reply__BodyCase expected, Wsd__Reply **out, struct error *error);

/* Registers the region, unless it has an id already. The caller must hold a buffer in it. */
int region_register(const struct registration *registration, struct region *region,
                    struct error *error);
