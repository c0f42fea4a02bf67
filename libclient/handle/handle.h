/* The contents of a ws_client, which is the user's handle, and the order of its locks. */
#pragma once

#include "common/loader/loader.h"
#include "libclient/borrow/borrowed_host.h"
#include "libclient/handle/held_job.h"

struct ws_client {
    uint32_t serial;  /* Part of each callback id, so that another client's ids are refused. */
    struct list link; /* In the list of the process's clients. See atfork.c. */
    bool may_help;
    /* WSD_MODE=inline: there is no daemon, and the session has ended from the start. */
    bool is_inline;
    struct wishes wishes; /* They follow from WSD_MODE, WSD_PRIORITY and WSD_MAX_WORKERS. */
    char *socket_path;    /* NULL if the daemon has to be looked for. */
    uint64_t reattach_ms;
    struct notifications notifications;
    /* NULL until the client has a local callback. See borrowing.h. */
    _Atomic(struct borrower *) borrower;
    _Atomic bool has_local_callbacks; /* Set before the id of the first is handed out. */

    /* For resolving and reattaching. Guards the next two fields, and is taken before `lock`. */
    pthread_mutex_t setup_lock;
    /* When to stop waiting for a new daemon, or 0 if none is awaited. */
    uint64_t reattach_end_ns;
    struct loader loader; /* The modules' code in this process. */

    pthread_mutex_t registration_lock; /* See registration.h. Taken before `lock`. */

    /* Guards the fields below. Taken before the connection's lock, and never held in a wait. */
    pthread_mutex_t lock;
    /* The next two fields are changed under both `setup_lock` and `lock`. */
    struct session *session;
    struct known_module *modules;
    struct borrower *new_borrower; /* The same as `borrower`, but set as soon as that is started. */
    struct table callbacks;
    struct table names;  /* The futures, by their jobs' names. */
    bool has_lost_state; /* A daemon reset the modules' globals, and no job has reported it yet. */
    struct heap heap;
    /* Calls that have ended and are kept for reuse, by their callback. See jobs/caller.h. */
    struct call *kept_calls[8];
    struct list futures;       /* The futures that the user holds. */
    struct list freed_futures; /* Futures that the user has freed, whose jobs may still run. */
    struct held_jobs held;
};

/* Returns the calling thread's error, whose text ws_last_error() gives. */
struct error *thread_error(void);

/* Returns a client that has no daemon yet, or NULL if out of memory. */
ws_client *handle_new(void);
void handle_free(ws_client *client);
int handle_check(const ws_client *client, struct error *error);

/*
 * Returns the rank for a job with this priority and these flags. One that sets no priority gets
 * that of the local callback that starts it, or else the client's.
 */
static inline uint64_t handle_rank_for(const ws_client *client, int64_t priority, uint64_t flags)
{
    if (priority || flags & WS_KEEP_PRIORITY)
        return rank_of(priority);
    return ws_current_task_ ? borrowed_job_of(ws_current_task_)->rank
                            : rank_of(client->wishes.priority);
}

/* Releases the slots and buffers that finished loops keep for reuse. Needs the client's lock. */
void handle_release_kept_calls(ws_client *client);

/*
 * These two take and drop a reference to the current session, so that it can be used without the
 * client's lock. Both take that lock.
 */
struct session *handle_hold_session(ws_client *client);
void handle_release_session(ws_client *client, struct session *session);

/* Locks the mutex. Returns false if the deadline, which may be NO_DEADLINE, comes first. */
bool mutex_lock_until(pthread_mutex_t *mutex, uint64_t deadline_ns);
