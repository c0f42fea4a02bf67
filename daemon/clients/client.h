/*
 * One client's connection: reading its requests, sending its replies, and taking it down. A client
 * is closed when its connection ends, and freed when the pool and every errand have let go of its
 * account. All of this is for the control thread.
 */
#pragma once

#include "daemon/clients/peer.h"
#include "daemon/config/configuration.h"
#include "daemon/config/sizing.h"
#include "daemon/loop/background_task.h"
#include "daemon/loop/timers.h"
#include "daemon/modules/residue.h"
#include "daemon/monitor/monitor.h"
#include "daemon/monitor/reclaim.h"
#include "daemon/monitor/tracing.h"
#include "proto/wire/wire.h"

struct client;
struct module_set;
struct redirect;

/* What all clients share. */
struct daemon_context {
    const struct configuration *configuration;
    struct settings settings;
    struct limits limits;
    struct events *events;
    struct mailbox mailbox;
    struct background_tasks background;
    struct timers timers;
    struct pool pool;
    struct sizing sizing;
    struct monitor monitor;
    struct tracing tracing;
    struct reclaim reclaim;
    const struct redirect *redirects; /* For modules' imports. */
    /* Answers one request. `fd` is its descriptor or -1, and is closed afterwards unless taken. */
    void (*handle)(struct client *client, const Wsd__Request *request, int *fd);

    bool is_draining; /* Then new jobs are handed back. */
    struct list users;
    struct list clients;
    struct list unsent; /* Those with replies queued since their last flush. */
    uint64_t last_client_id;
    uint64_t departures; /* How many clients have been closed. */
    struct residue residue;
    bool must_reexec; /* Something is used up or broken that only a new process has again. */
    uint64_t started_ns;
};

struct client {
    struct account account;
    struct daemon_context *daemon;
    struct peer peer;
    bool greeted; /* From its Hello until the daemon hangs up. */
    bool closed;
    bool reattaches;
    struct module_set *modules; /* NULL until it first asks for one. */
    uint64_t module_count;      /* Those that it was given. */
    struct {
        struct background_task task;
        bool has_lost_a_thread;
        struct residue residue; /* By the errand. */
    } unloading;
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

/* Takes `fd`, a non-blocking socket. */
int client_accept(struct daemon_context *daemon, int fd);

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
void clients_flush(struct daemon_context *daemon);

/* After threads were retired: closes the clients of untrusted users that have lost too many. */
void clients_drop_faulty(struct daemon_context *daemon);
