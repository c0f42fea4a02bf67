/* What a ws_client is made of. */
#pragma once

#include <ws/client.h>

#include "libclient/forecast.h"
#include "libclient/heap.h"
#include "libclient/notices.h"
#include "libclient/ring.h"

/* Constant but for its forecast, and kept until the client disconnects. */
struct callback {
    ws_callback_id id;
    uint64_t daemon_id;
    struct routine routine; /* It has its functions only if the caller may run them. */
    struct forecast forecast;
};

struct ws_client {
    uint32_t serial; /* In its callback ids, so that another client's are refused. */
    uint32_t forks;  /* How many fork() calls lay behind the process that connected. */
    uint32_t workers;
    bool may_help;
    bool is_inline; /* Then it has no daemon, and its link no socket. */
    struct link link;
    struct notices notices;

    pthread_mutex_t resolve_lock; /* Taken before `lock`. */
    struct known_module *modules;

    pthread_mutex_t lock; /* For what follows. Taken before the link's. */
    struct table callbacks;
    struct table names; /* Of futures. */
    struct heap heap;
    struct list futures; /* Those that the user holds. */
    struct list orphans; /* Those that the user has freed, whose jobs were not seen to end. */
    struct ring ring;
};

/* Where the calling thread's failures are described. */
struct error *thread_error(void);

/* NULL if out of memory. The link, and all that needs it, is left to the caller. */
ws_client *handle_new(void);
void handle_free(ws_client *client);

/* Fails unless `client` is one that this very process connected. */
int handle_check(const ws_client *client, struct error *error);
