/* What a ws_client is made of. */
#pragma once

#include "common/loader/loader.h"
#include "libclient/connection/notifications.h"
#include "libclient/handle/call.h"

struct ws_client {
    uint32_t serial;  /* In its callback ids, so that another client's are refused. */
    struct list link; /* Among the process's clients. */
    bool may_help;
    bool is_inline;    /* Then it has no daemon, and its session has ended from the start. */
    uint64_t features; /* To ask a daemon for. */
    char *socket_path; /* NULL: look for one. */
    uint64_t reattach_ms;
    struct notifications notifications;

    pthread_mutex_t setup_lock; /* For resolving and reattaching. Taken before `lock`. */
    uint64_t reattach_end_ns;   /* 0 unless it has found no daemon since it lost the last. */
    struct loader loader;       /* Its modules' code in this process. */

    pthread_mutex_t registration_lock; /* See registration.h. Taken before `lock`. */

    pthread_mutex_t lock; /* For what follows. Taken before the link's, and never held in a wait. */
    /* These two are changed under both locks. */
    struct session *session;
    struct known_module *modules;
    struct table callbacks;
    struct table names;  /* Of futures. */
    bool has_lost_state; /* A daemon has reset its modules, and no job has said so yet. */
    struct heap heap;
    /* Calls that have ended and are kept for reuse, by their callback. See jobs/caller.h. */
    struct call *kept_calls[8];
    struct list futures;       /* Those that the user holds. */
    struct list freed_futures; /* Those that the user has freed, whose jobs were not seen to end. */
};

/* Where the calling thread's failures are described. */
struct error *thread_error(void);

/* It has no daemon yet. NULL if out of memory. */
ws_client *handle_new(void);
void handle_free(ws_client *client);
int handle_check(const ws_client *client, struct error *error);

/* Releases the slots and buffers that finished loops keep for reuse. Needs the client's lock. */
void handle_release_kept_calls(ws_client *client);

/* For using the current session without the client's lock. */
struct session *handle_hold_session(ws_client *client);
void handle_release_session(ws_client *client, struct session *session);

/* Returns false if the deadline, which may be NO_DEADLINE, comes first. */
bool mutex_lock_until(pthread_mutex_t *mutex, uint64_t deadline_ns);
