/*
 * Futures, which stand for jobs that were submitted without waiting. A future *settles* when it
 * records its job's outcome, and then releases the job's buffers. No thread of the library's
 * waits for the daemon's jobs, so their futures settle only when a later call sees their ends. The
 * exceptions are those that are *watched*, which the relay settles (jobs/relay.h).
 */
#pragma once

#include "libclient/handle/registration.h"

/* The message of a future that ws_disconnect() has cancelled. */
#define DISCONNECTED_FIRST "the client disconnected first"

/* A future's fields are under its client's lock, until the client disconnects. */
struct ws_future {
    ws_client *client;   /* NULL once the client has disconnected. */
    uint64_t name;       /* The job's name in the daemon. Constant. */
    uint32_t generation; /* The atfork_generation() in which it was made. Constant. */
    uint64_t known_to;   /* The serial of the session whose daemon knows the name, or 0. */
    void *user_data;
    struct list link;
    bool notifies;
    bool notifies_on_reply; /* Whether the notification is posted before the future has settled. */
    struct notification notification;
    struct ticket proxy; /* See jobs/proxy.h. */
    unsigned waiters;
    /*
     * The number, from connection_post(), of the last request that names this job and that nobody
     * waited for; or 0. Until that request is answered, no new name may reuse this name's place,
     * because a job in the ring could overtake the request.
     */
    uint64_t last_post;

    struct held_job *held; /* The job, while the library holds it. */
    /* The held jobs that come after this one: their edges, their number, and what starts each. */
    struct predecessor end;
    size_t successors;
    void (*on_ready)(struct dependencies *after);
    /* Set once. The thread that reads the job's reply reads it without the client's lock. */
    _Atomic bool is_watched;
    struct list watch_link;
    struct notification arrival;

    bool settled;
    int status;
    char *message;
    /* Kept even if the user wants no result, since a job on a later daemon may need it as input. */
    void *result;
    uint64_t cpu_ns;
    uint64_t done;  /* How many indices of a local job have run. */
    uint8_t *spill; /* The output that did not fit in a local batch's range. It is for free(). */

    struct call call; /* Released once the future has settled and nobody is waiting. */
};

/* Returns the status of a settled future, and puts its message in `error` if it failed. */
int future_report(const ws_future *future, struct error *error);

/* Fails if the future is NULL, or was made before a fork(). */
int future_check(const ws_future *future, struct error *error);

/* The remaining functions need the client's lock. */

int future_new(ws_client *client, ws_future **out, struct error *error);
/* Sets up the reports of the job's end. Call it after call_prepare(). */
void future_listen(ws_future *future, bool notifies, bool is_held);
/* Copies the result of a job that has succeeded, if it has one. */
int future_keep_result(ws_future *future, const void *result, struct error *error);
/*
 * Records the status, unless the future has settled already. Then it releases the call, if no
 * thread is waiting and the job can no longer be running.
 */
void future_settle(ws_future *future, int status, const struct error *error);
/* Settles the future if its job or its session has ended. Returns whether it is settled. */
bool future_settle_if_ended(ws_future *future);

/* Waits for a job that is in the daemon, and drops the lock meanwhile. Returns as call_await(). */
int future_await(ws_future *future, uint64_t deadline_ns, struct error *error);

/* Asks the daemon to cancel the job, and does not wait for the answer. */
void future_post_cancel(ws_future *future);

/*
 * Cancels the job and settles the future with -ETIME, unless the job has ended. The job becomes
 * *overdue*: it may still run, so it holds its buffers until it is seen to end.
 */
void future_give_up(ws_future *future, const struct error *error);

/*
 * Waits for the overdue jobs that may write to one of this call's buffers, and drops the lock
 * meanwhile. After a second it fails with -EBUSY, or with -ETIME if the call's own time is over.
 */
int futures_await_overdue(ws_client *client, const struct call *call, struct error *error);

/* Restores the future's outcome in a daemon that does not know it, so a job can come after it. */
int future_register(const struct registration *registration, ws_future *future,
                    struct error *error);

/* Settles the WS_NOTIFY futures of a session that has ended, so that they are reported. */
void futures_on_session_end(ws_client *client);

/* Frees a future whose job has ended or never started. */
void future_destroy(ws_future *future);

/* Checks up to `most` futures that the user has freed, and destroys those whose jobs are over. */
void futures_reap(ws_client *client, size_t most);

/* Settles every future of a client that is disconnecting, and detaches it from the client. */
void futures_abandon(ws_client *client);
