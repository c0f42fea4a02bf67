/*
 * One client's connection: reading its requests, sending its replies, and taking it down. A client
 * is closed when its connection ends, and freed when the pool and every errand have let go of its
 * account. All of this is for the control thread.
 */
#pragma once

#include "daemon/clients/peer.h"
#include "daemon/clients/unloading.h"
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
    bool greeted; /* From its Hello until the daemon hangs up. */
    bool closed;
    bool reattaches;
    struct module_set *modules; /* NULL until it first asks for one. */
    uint64_t module_count;      /* Those that it was given. */
    struct unloading unloading;
    unsigned loading;    /* Requests that an errand is working on. */
    uint64_t unreported; /* Jobs from the socket whose completions are not yet queued. */

    /* The rest is client.c's. */
    struct error why_dropped;
    struct source source;
    struct wire_reader reader;
    struct wire_writer writer;
    unsigned unflushed;  /* Answers queued since all answers were last sent. */
    size_t after_answer; /* Bytes queued since the last of them. */
    struct list link, unsent_link;
    struct mailbox_item drained, released;
};

/* Sets up a zeroed set of clients. Its `handle`, limits and trusted group are still to be set. */
void clients_init(struct clients *clients, struct control_loop *loop, struct tracing *tracing,
                  struct reclaim *reclaim);

/* Takes `fd`, a non-blocking socket. */
int client_accept(struct clients *clients, int fd);

/* Stops the client's jobs and ends its connection. Harmless the second time. */
void client_close(struct client *client);

/* Logs why, tells the client as the answer to request `id` if it is listening, and closes it. */
void client_drop(struct client *client, uint64_t id, int status, const struct error *error);

/* Queue a reply. One to a closed client is dropped. `error` is read only if `status` is not 0. */
void client_send(struct client *client, uint64_t id, Wsd__Reply *reply);
void client_send_status(struct client *client, uint64_t id, int status, const struct error *error);

/* Sends the first reply of a connection at once, with descriptors that stay the caller's. */
void client_send_fds(struct client *client, uint64_t id, Wsd__Reply *reply, const int *fds,
                     unsigned fd_count);

/* Whether it has no job anywhere, and is owed nothing. */
bool client_is_idle(const struct client *client);

/* Whether it is open, and its modules hold state that its jobs may have left there. */
bool client_has_state(struct client *client);

/*
 * Says that the requests which it has had no answer to will have no effect. Unless an operator has
 * `asked_for` the stop, a client whose modules hold state is told that they lose it.
 */
void client_announce_shutdown(struct client *client, bool asked_for);

/* Sends what has been queued, for every client. Once per turn of the loop, to save system calls. */
void clients_flush(struct clients *clients);

/* After threads were retired: closes the clients of untrusted users that have lost too many. */
void clients_drop_faulty(struct clients *clients);
