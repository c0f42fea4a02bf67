/*
 * Jobs that nobody waits for yet. The library has no thread to notification their ends, so a future
 * settles, and lets go of its buffers, when a later call sees that its job is over.
 */
#pragma once

#include "libclient/handle/registration.h"

/* Under its client's lock, for as long as it has one. */
struct ws_future {
    ws_client *client;   /* NULL once that has disconnected. */
    uint64_t name;       /* Its job's, in the daemon. Constant. */
    uint32_t generation; /* Of the process that made it. Constant. */
    uint64_t known_to;   /* The serial of the session whose daemon has that name, or 0. */
    void *user_data;
    struct list link;
    bool notifies;
    struct notification notification;
    /* For ws_wait_any() on a job in the ring: that of an empty job which comes after it. */
    struct ticket proxy;
    unsigned waiters;
    /*
     * The last request that names it and that nobody waited for, or 0. Until that is answered, its
     * name's place must not be reused: a job in the ring could overtake the request.
     */
    uint64_t last_post;

    bool settled;
    int status;
    char *message;
    void *result; /* Kept even if the user wants none, for jobs that follow on a later daemon. */
    uint64_t cpu_ns;

    struct call call; /* Released once it has settled and nobody is waiting. */
};

/* The status of a settled future, with its words. */
int future_report(const ws_future *future, struct error *error);

/* Fails if it is NULL, or from before a fork(). */
int future_check(const ws_future *future, struct error *error);

/* These need the client's lock. */

int future_new(ws_client *client, ws_future **out, struct error *error);
void future_want_notification(ws_future *future); /* After call_prepare(). */
void future_settle(ws_future *future, int status, const struct error *error);
bool future_settle_if_ended(ws_future *future);

/* Settles it with -ETIME, and cancels its job. That keeps its buffers until it is seen to end. */
void future_give_up(ws_future *future, const struct error *error);

/* Waits a moment for the jobs that were given up on, if they use one of this call's buffers. */
int futures_await_overdue(ws_client *client, const struct call *call, struct error *error);

/* Sees to it that the client's present daemon knows the future, for a job to come after it. */
int future_register(const struct registration *registration, ws_future *future,
                    struct error *error);

/* For a session that has ended: settles the futures that are owed a notification. */
void futures_on_session_end(ws_client *client);

/* Frees a future whose job has ended or never started. */
void future_destroy(ws_future *future);

/* Looks at up to `most` futures that the user has freed, and destroys those that are over. */
void futures_reap(ws_client *client, size_t most);

/* For a client that is disconnecting: settles every future, and cuts it loose. */
void futures_abandon(ws_client *client);
