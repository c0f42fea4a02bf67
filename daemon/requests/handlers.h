/* What the daemon does for each request of wsd.proto. */
#pragma once

#include "daemon/lifecycle/context.h"

#define DAEMON_SOFTWARE "wsd " PACKAGE_VERSION

/* The larger ones, each in a file of its own. They reply unless they fail. */
int request_load_module(struct client *client, uint64_t id, const Wsd__LoadModule *request, int *fd,
                        struct error *error);
int request_status(struct client *client, uint64_t id, const Wsd__GetStatus *request,
                   struct error *error);
int request_read_trace(struct client *client, uint64_t id, struct error *error);

/* These leave the reply, which has no body, to their caller. */
int request_submit(struct client *client, const Wsd__Submit *request, struct error *error);
int request_start_trace(struct client *client, struct error *error);
