/* ws_connect() and ws_disconnect(), and the environment variables that configure a client. */
#include "libclient/connect/connect.h"

#include <string.h>

#include "common/base/text.h"
#include "libclient/handle/atfork.h"
#include "libclient/handle/attach.h"
#include "libclient/handle/borrowing.h"
#include "libclient/handle/cancellation.h"
#include "libclient/handle/resolve.h"
#include "libclient/jobs/held.h"
#include "libclient/jobs/relay.h"
#include "proto/wire/paths.h"

#define DEFAULT_REATTACH_MS 5000

/* Fails for a variable with a bad value. `rest` ends the message. */
static int fail_variable(struct error *error, const char *name, const char *value, const char *rest)
{
    char shown[128];
    return fail(error, -EINVAL, "%s is '%s'%s", name, text_printable(shown, sizeof shown, value),
                rest);
}

static int read_mode(ws_client *client, struct error *error)
{
    const char *name = paths_getenv("WSD_MODE");
    const bool socket = name && strcmp(name, "socket") == 0;
    client->is_inline = name && strcmp(name, "inline") == 0;
    if (name && !socket && !client->is_inline && strcmp(name, "offload") != 0)
        return fail_variable(error, "WSD_MODE", name,
                             "; it may be offload, socket, inline, or unset");
    client->may_help = !name;
    client->wishes.features =
        WSD__FEATURE__FEATURE_REATTACH | (socket ? 0 : WSD__FEATURE__FEATURE_RING);
    return 0;
}

static int read_reattach_time(ws_client *client, struct error *error)
{
    const char *text = paths_getenv("WSD_REATTACH_MS");
    client->reattach_ms = DEFAULT_REATTACH_MS;
    const char *rest = text ? text_read_number(text, &client->reattach_ms) : "";
    if (!rest || *rest)
        return fail_variable(error, "WSD_REATTACH_MS", text, ", not a whole number");
    return 0;
}

static int read_priority(ws_client *client, struct error *error)
{
    static const char *const names[RANK_COUNT] = { "batch", "normal", "urgent" };
    const char *name = paths_getenv("WSD_PRIORITY");
    client->wishes.has_priority = name;
    for (enum rank rank = 0; name && rank < RANK_COUNT; rank++) {
        client->wishes.priority = priority_of(rank);
        if (strcmp(name, names[rank]) == 0)
            return 0;
    }
    return name ? fail_variable(error, "WSD_PRIORITY", name,
                                "; it may be urgent, normal, batch, or unset")
                : 0;
}

static int read_max_workers(ws_client *client, struct error *error)
{
    const char *text = paths_getenv("WSD_MAX_WORKERS");
    uint64_t count = 0;
    const char *rest = text ? text_read_number(text, &count) : "";
    if (!rest || *rest || (text && !count))
        return fail_variable(error, "WSD_MAX_WORKERS", text, ", not a whole number of 1 or more");
    client->wishes.max_workers = (uint32_t)MIN(count, MAX_SEATS);
    return 0;
}

/*
 * Saves the socket's path. A relative path is made absolute if that fits in a socket address, since
 * the program may change its directory before the client reattaches.
 */
static int keep_path(ws_client *client, const char *path, struct error *error)
{
    char full[PATH_MAX];
    struct sockaddr_un address;
    if (path && path[0] != '/' && realpath(path, full) && paths_address(full, &address, error) == 0)
        path = full;
    return !path || (client->socket_path = strdup(path)) ? 0 : fail_memory(error);
}

int client_new_detached(const char *socket_path, ws_client **out, struct error *error)
{
    DISABLE_CANCELLATION;
    *out = NULL;
    ws_client *client = handle_new();
    if (!client)
        return fail_memory(error);

    int r = read_mode(client, error);
    heap_init(&client->heap, client->is_inline ? NULL : &client->session->connection);
    atfork_add_client(client);
    if (r == 0)
        r = read_reattach_time(client, error);
    if (r == 0)
        r = read_priority(client, error);
    if (r == 0)
        r = read_max_workers(client, error);
    if (r == 0)
        r = keep_path(client, dial_named_socket(socket_path), error);
    if (r < 0)
        ws_disconnect(client);
    else
        *out = client;
    return r;
}

int ws_connect(const char *socket_path, ws_client **out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    if (!out)
        return fail(error, -EINVAL, "`out` is NULL");
    int r = client_new_detached(socket_path, out, error);
    if (r == 0 && !(*out)->is_inline && (r = attach(*out, error)) < 0) {
        ws_disconnect(*out);
        *out = NULL;
    }
    return r;
}

void ws_disconnect(ws_client *client)
{
    if (!client)
        return;
    DISABLE_CANCELLATION;
    pthread_mutex_lock(&client->lock);
    client->held.is_disconnecting = true;
    relay_stop(client);
    held_jobs_cancel_all(client);
    struct borrower *borrower = client->new_borrower;
    client->new_borrower = NULL;
    pthread_mutex_unlock(&client->lock);
    borrower_free(borrower);

    pthread_mutex_lock(&client->lock);
    handle_release_kept_calls(client);
    futures_abandon(client);
    heap_forget_arenas(&client->heap);
    pthread_mutex_unlock(&client->lock);
    atfork_remove_client(client);
    session_unref(client->session);
    heap_deinit(&client->heap);
    modules_forget(client);
    handle_free(client);
}
