/*
 * The handlers that are long enough to have files of their own. dispatch.c calls them, and sends
 * the error as the reply if one fails.
 */
#pragma once

#include "daemon/lifecycle/context.h"

#define DAEMON_SOFTWARE "wsd " PACKAGE_VERSION

/* These send their own reply if they succeed. */
int request_load_module(struct client *client, uint64_t id, const Wsd__LoadModule *request, int *fd,
                        struct error *error);
int request_unload_module(struct client *client, uint64_t id, const Wsd__UnloadModule *request,
                          struct error *error);
int request_status(struct client *client, uint64_t id, const Wsd__GetStatus *request,
                   struct error *error);
int request_set_controls(struct client *client, uint64_t id, const Wsd__SetControls *request,
                         struct error *error);
int request_metrics(struct client *client, uint64_t id, struct error *error);
int request_read_trace(struct client *client, uint64_t id, struct error *error);

/* These two leave it to their caller to send the reply, which has no body. */
int request_submit(struct client *client, const Wsd__Submit *request, struct error *error);
int request_start_trace(struct client *client, struct error *error);
