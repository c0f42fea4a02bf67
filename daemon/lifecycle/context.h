/*
 * The parts of a running daemon, in one place. Only the request handlers and the life cycle code
 * see all of them. Each part has pointers to the few others that it needs.
 */
#pragma once

#include "daemon/clients/client.h"
#include "daemon/config/configuration.h"
#include "daemon/config/sizing.h"
#include "daemon/lifecycle/carryover.h"
#include "daemon/monitor/monitor.h"

struct daemon_context {
    const struct configuration *configuration;
    struct settings settings;
    struct carryover *carryover;
    struct sizing sizing;
    struct control_loop loop;
    struct pool pool;
    struct workers workers;
    struct tracing tracing;
    struct reclaim reclaim;
    struct clients clients;
    const struct redirect *redirects; /* What modules' imports are bound to. */
    bool must_reexec; /* Whether something is used up or broken that only a new process restores. */
    uint64_t started_ns;
    struct monitor monitor;
};

/* Connects the parts of a zeroed context to one another. It starts none of them. */
static inline void daemon_context_init(struct daemon_context *daemon, struct carryover *carryover)
{
    daemon->carryover = carryover;
    incidents_keep_in(&carryover->incidents);
    daemon->workers.pool = &daemon->pool;
    daemon->tracing.workers = daemon->monitor.workers = &daemon->workers;
    clients_init(&daemon->clients, &daemon->loop, &daemon->tracing, &daemon->reclaim);
    daemon->clients.settings = &daemon->settings;
    daemon->clients.rules = &carryover->rules;
    daemon->clients.totals = &carryover->totals;
    daemon->started_ns = now_ns();
}

static inline struct daemon_context *daemon_of(const struct client *client)
{
    return CONTAINER_OF(client->clients, struct daemon_context, clients);
}
