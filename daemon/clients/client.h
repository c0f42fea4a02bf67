/*
 * One client's connection: reading its requests, sending its replies, and taking it down. A client
 * is closed when its connection ends, and freed when the pool and every background task have
 * released its account. All of this is for the control thread.
 */
#pragma once

#include "common/base/process.h"
#include "daemon/clients/peer.h"
#include "daemon/clients/rules.h"
#include "daemon/clients/totals.h"
#include "daemon/clients/unloading.h"
#include "daemon/config/settings.h"
#include "daemon/monitor/tracing.h"
#include "proto/wire/wire.h"

struct client;

/* All of the daemon's clients, and what they share. */
struct clients {
    struct control_loop *loop;
    struct pool *pool;
    struct tracing *tracing;
    struct unloader unloader;
    /* Answers one request. `fd` is its descriptor or -1, and is closed afterwards unless taken. */
    void (*handle)(struct client *client, const Wsd__Request *request, int *fd);
    const struct settings *settings;
    struct rules *rules;
    struct totals *totals;
    struct timer check_timer; /* For controls.c. */
    struct limits limits;
    gid_t trusted_group;

    bool is_draining; /* Whether new jobs are refused, so that their clients send them elsewhere. */
    struct list users;
    struct list all;
    struct list unsent; /* The clients with replies queued since their last flush. */
    uint64_t last_id;
    uint64_t departures; /* How many clients have been closed. */
};

struct client {
    struct account account;
    struct clients *clients;
    struct peer peer;
    bool greeted; /* True from the client's Hello until the daemon hangs up. */
    bool closed;
    bool reattaches;
    struct process_state process; /* As it was at the last look. */
    /* What its Hello asked for, and what controls_apply() has made of that. */
    struct controls asked, in_force;
    struct use added[RANK_COUNT]; /* What the totals have of its use. */
    struct module_set *modules;   /* NULL until the client first asks to load a module. */
    uint64_t module_count;        /* How many modules have been loaded for the client. */
    struct unloading unloading;
    unsigned loading;    /* Loads and unloads that are still in background tasks. */
    uint64_t unreported; /* Jobs from the socket whose completions are not yet queued. */

    /* The remaining fields are private to client.c. */
    struct error why_dropped;
    struct source source;
    struct wire_reader reader;
    struct wire_writer writer;
    unsigned unflushed;  /* Answers queued since the last time that all had been sent. */
    size_t after_answer; /* Bytes of completions queued behind the last answer. */
    struct list link, unsent_link;
    struct mailbox_item drained, released;
};

/* Sets up a zeroed set of clients. Its fields from `handle` to `trusted_group` are still to be set.
 */
void clients_init(struct clients *clients, struct control_loop *loop, struct tracing *tracing,
                  struct reclaim *reclaim);

/* Makes a client of a new connection. It takes ownership of `fd`, a non-blocking socket. */
int client_accept(struct clients *clients, int fd);

/*
 * Stops the client's jobs, and ends its connection once they have ended. A second call does
 * nothing.
 */
void client_close(struct client *client);

/*
 * Closes the client because of an error. It logs the error, and tries to send it as the reply to
 * request `id`.
 */
void client_drop(struct client *client, uint64_t id, int status, const struct error *error);

/*
 * These two queue a reply, unless the client is closed. `error` is read only if `status` is not 0.
 */
void client_send(struct client *client, uint64_t id, Wsd__Reply *reply);
void client_send_status(struct client *client, uint64_t id, int status, const struct error *error);

/* Sends the first reply of a connection at once, with descriptors that stay the caller's. */
void client_send_fds(struct client *client, uint64_t id, Wsd__Reply *reply, const int *fds,
                     unsigned fd_count);

static inline struct subject client_subject(const struct client *client)
{
    const struct client_identity *identity = &client->account.identity;
    return (struct subject){ identity->uid, identity->pid, client->process.start_time,
                             identity->id };
}

enum client_state {
    CLIENT_RUNNING,
    CLIENT_PAUSED,
    CLIENT_STOPPED, /* Its process is stopped, so its jobs are held back. */
    CLIENT_STATES,
};

static inline enum client_state client_state(const struct client *client)
{
    return client->in_force.is_paused   ? CLIENT_PAUSED
           : client->process.is_stopped ? CLIENT_STOPPED
                                        : CLIENT_RUNNING;
}

static inline char *client_state_name(enum client_state state)
{
    return state == CLIENT_PAUSED ? "paused" : state == CLIENT_STOPPED ? "stopped" : "running";
}

/* Brings the totals up to date with the client's use, and returns whether that had grown. */
static inline bool client_add_to_totals(struct client *client)
{
    return totals_add_account(client->clients->totals, &client->account, client->added);
}

/* Brings the totals up to date with every client and every seat. */
void clients_add_to_totals(struct clients *clients);

/* Whether the client has no job in its rings or in the pool, and is owed no reply. */
bool client_is_idle(const struct client *client);

/* Whether the client is open, and its modules hold state that its jobs may have left there. */
bool client_has_state(struct client *client);

/*
 * Tells the client that the daemon is stopping, and that its unanswered requests will have no
 * effect. Unless an operator has `asked_for` the stop, a client whose modules hold state is also
 * told that they will lose it.
 */
void client_announce_shutdown(struct client *client, bool asked_for);

/* Sends every client's queued replies. The main loop calls it once a turn, to save system calls. */
void clients_flush(struct clients *clients);

/*
 * Drops the clients of untrusted users who have lost too many threads. Call it after threads have
 * been retired.
 */
void clients_drop_faulty(struct clients *clients);
